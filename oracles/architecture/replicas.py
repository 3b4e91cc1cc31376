"""The tolerance of a language model's logits: how far rounding moves transformers' own.

A replica runs the model with noise wherever the runtime rounds. No model's code is known here, so
the places are found by what they compute: a product with a weight, a product of two activations.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from parityfuzz.cases.architecture import Arithmetic
from parityfuzz.oracles.architecture.steps import step_of
from parityfuzz.oracles.graph.figures import usual_error

_LEAST_REPLICAS, _MOST_REPLICAS, _CLOSE_CALL = 2, 8, 8  # the last, in tolerances
# A row's spread is a root mean square. Its worst logit lies some five of those out, and a few
# replicas tell the spread only to within a small factor.
_SPREADS = 16
_PRODUCTS = {"linear", "addmm", "matmul", "__matmul__", "mm", "bmm", "baddbmm", "einsum"}
_PRODUCTS |= {"conv1d", "_grouped_mm", "grouped_mm"}
_USEFUL = 0.5  # of the largest logit: a wider tolerance judges nothing
_FLOAT32_ROUNDINGS = 8  # a sum of hundreds of terms, or an angle built up by products


@dataclass(frozen=True)
class Tolerance:
    right: Tensor  # the logits with no noise
    by_row: Tensor
    first_toss_up: float  # the first token for which rounding may choose other experts

    @property
    def is_useful(self) -> Tensor:
        return self.by_row <= _USEFUL * self.right.abs().amax(-1)

    def wrong_rows(self, seen: Tensor, right: Tensor | None = None) -> list[int]:
        errors = errors_by_row(seen, self.right if right is None else right)
        return (errors > self.by_row).nonzero().flatten().tolist()

    def describe(self, seen: Tensor, positions: Sequence[int]) -> str:
        """Its first wrong row. Each row is that of the token at one of `positions`."""
        row, *others = self.wrong_rows(seen)
        column = int((seen[row] - self.right[row]).abs().nan_to_num(math.inf).argmax())
        return (
            f"the logits differ for {1 + len(others)} of {len(seen)} tokens: "
            f"[{positions[row]}, {column}] is {seen[row, column]:.6g}, "
            f"not {self.right[row, column]:.6g} ± {self.by_row[row]:.1g}"
        )


def errors_by_row(seen: Tensor, right: Tensor) -> Tensor:
    return (seen - right).abs().nan_to_num(math.inf, math.inf).amax(-1)


def least_tolerance(right: Tensor) -> Tensor:
    """What float32 may cost any deep model. A result within it needs no replica."""
    return usual_error(torch.float32) * right.abs().amax(-1)


def tolerance_of(
    model: Any,
    run: Callable[[], Tensor],
    seen: Tensor,
    tokens: int,
    arithmetic: Arithmetic,
    unrounded: Mapping[str, str],
) -> Tolerance:
    """`run` calls `model` once, on so many tokens. A close call on `seen` gets more replicas.

    `unrounded` gives the type in the file of each weight whose rounded values the model lacks.
    """
    with (exact := _Rounding(model, None)):
        right = run()
    spread, toss_ups = torch.zeros(len(right)), [math.inf]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for count in range(1, _MOST_REPLICAS + 1):
            noisy = _Rounding(model, arithmetic)
            with _rounding_parts(model, arithmetic, unrounded), noisy:
                moved = (run() - right).nan_to_num()
            spread = spread.maximum(moved.square().mean(-1).sqrt())
            toss_ups += _toss_ups(exact.rankings, noisy.rankings, tokens)
            by_row = least_tolerance(right) + _SPREADS * spread.clamp(min=spread.median())
            excess = float((errors_by_row(seen, right) / by_row).max())
            if excess <= 1 or (count >= _LEAST_REPLICAS and excess > _CLOSE_CALL):
                break
    return Tolerance(right, by_row, min(toss_ups))


def _noisy(tensor: Tensor, type_name: str) -> Tensor:
    step = step_of(tensor, type_name) * (_FLOAT32_ROUNDINGS if type_name == "f32" else 1)
    return tensor + step.nan_to_num(0.0, 0.0) * (torch.rand_like(tensor) - 0.5)


class _Rounding(TorchFunctionMode):
    """With no arithmetic, it only records the scores by which the model chooses its experts."""

    def __init__(self, model: Any, arithmetic: Arithmetic | None) -> None:
        self._weights = {x.untyped_storage().data_ptr() for x in model.parameters()}
        self._arithmetic = arithmetic
        self.rankings: list[tuple[Tensor, int]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "topk":
            self.rankings.append((args[0].clone(), args[1] if args[1:] else kwargs["k"]))
        elif self._arithmetic and name in ("cos", "sin", "polar"):
            args = [_noisy(x, "f32") for x in args]
        elif self._arithmetic and name in _PRODUCTS:
            floats = [x for x in args if isinstance(x, Tensor) and x.is_floating_point()]
            varying = {id(x) for x in floats if not self._is_weight(x)}
            has_weight = len(varying) < len(floats)
            kind = self._arithmetic.activations if has_weight else self._arithmetic.attention
            args = [_noisy(x, kind) if id(x) in varying else x for x in args]
        return func(*args, **kwargs)

    def _is_weight(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self._weights


@contextlib.contextmanager
def _rounding_parts(
    model: Any, arithmetic: Arithmetic, unrounded: Mapping[str, str]
) -> Iterator[None]:
    def before(module: Any, arguments: Any) -> Tensor:
        return _noisy(arguments[0], arithmetic.gelu)

    def after(module: Any, arguments: Any, result: Tensor) -> Tensor:
        return _noisy(result, arithmetic.gelu)

    with contextlib.ExitStack() as undo:
        for module in model.modules():
            if "gelu" in type(module).__name__.lower():
                undo.enter_context(module.register_forward_pre_hook(before))
                undo.enter_context(module.register_forward_hook(after))
        for name, type_name in unrounded.items():
            weight = model.get_parameter(name)
            undo.callback(setattr, weight, "data", weight.data)
            weight.data = _noisy(weight.data, type_name)
        yield


def _toss_ups(
    exact: list[tuple[Tensor, int]], noisy: list[tuple[Tensor, int]], tokens: int
) -> Iterator[int]:
    """The tokens whose last chosen score is within rounding of the first one left out."""
    for (scores, count), (moved, _) in zip(exact, noisy, strict=False):
        if scores.shape != moved.shape or count >= scores.shape[-1]:
            continue
        ranked = scores.sort(descending=True).values
        spread = (moved - scores).nan_to_num(0.0, 0.0, 0.0).square().mean(-1).sqrt()
        last, first_out = ranked[..., count - 1], ranked[..., count]
        is_close = (last == first_out) | (last - first_out <= _SPREADS * spread)
        if scores.shape[-1] == tokens:  # it ranks keys, and one that is masked counts for nothing
            is_close &= first_out > torch.finfo(scores.dtype).min / 2
        for index in is_close.nonzero().tolist():
            yield index[is_close.shape.index(tokens)] if tokens in is_close.shape else 0
