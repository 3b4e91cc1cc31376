"""How much an honest back end may err in one op, and noise of that size."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from parityfuzz.cases.verdict import Precision
from parityfuzz.ops.op import Rounding
from parityfuzz.oracles.graph import fillers
from parityfuzz.oracles.graph.values import Call, is_real

_FLOAT32_UNIT = 2.0**-24
_TABLE = 1 << 17
_SAMPLE = 4096
_SUMMED = 2  # a loss's `reduction`


class Error(NamedTuple):
    """An honest op returns f(x * (1 ± backward)) * (1 ± forward) ± absolute.

    The backward part makes the error follow the magnitudes that are summed, for any op.
    """

    forward: float
    backward: float = 0.0
    absolute: Tensor | float = 0.0
    normwise: bool = False  # the errors are shares of a tensor's largest element, not of each


def held_as(dtype: torch.dtype, precision: Precision) -> torch.dtype:
    """The dtype that the target declares it keeps `dtype` in."""
    if not precision.dtypes:
        return dtype
    held: torch.dtype = getattr(
        torch, precision.dtypes.get(str(dtype).removeprefix("torch."), ""), dtype
    )
    return held


def limits_of(dtype: torch.dtype, precision: Precision) -> torch.finfo:
    held = held_as(dtype, precision)
    return _finfo(held if held.is_floating_point and held.itemsize < dtype.itemsize else dtype)


_finfo = functools.cache(torch.finfo)


def unit_of(dtype: torch.dtype, precision: Precision) -> float:
    """The largest relative error of one rounding. Noise below 2^-51 would round away."""
    return max(limits_of(dtype, precision).eps / 2, 2.0**-51)


def declared(call: Call, table: dict[str, float]) -> float | None:
    return table.get(call.node.name, table.get(call.name)) if table else None


def error_of(call: Call, result: Tensor, precision: Precision) -> Error:
    """Of an inexact op whose first result is `result`."""
    unit = unit_of(result.dtype, precision)
    working = min(unit, _FLOAT32_UNIT)  # 16-bit floats are computed in float32
    if call.op.rounding is Rounding.SUM:
        forward = backward = 1.5 * unit
    elif call.op.rounding is Rounding.PRODUCT:
        forward, backward = 2 * unit + working, 0.0
    elif call.op.rounding in (Rounding.QUOTIENT, Rounding.WHOLE_QUOTIENT):
        forward, backward = 3 * unit + 5 * working, 0.0
    elif call.pointwise:
        forward, backward = 3 * unit + 9 * working, unit + working
    else:
        terms = _terms(call, result)
        rounding = unit * (2 if unit == working else 2 + min(math.sqrt(terms) / 2, 4))
        forward = rounding + working * (6 + _growth(call, terms))
        backward = (
            2 * unit if call.op.rounding is Rounding.EXPONENTIAL_SUM else forward - 4 * working
        )
    relative = declared(call, precision.per_op)
    relative = precision.relative if relative is None else relative
    forward, backward = max(forward, relative), backward and max(backward, relative)
    if call.op.rounding is Rounding.NORMWISE:
        return Error(forward, backward, declared(call, precision.absolute) or 0.0, normwise=True)
    if call.op.rounding is Rounding.DISTANCE:
        absolute: Tensor | float = _error_of_distance(call, result, forward)
    elif _errs_as_one(call, precision):
        absolute = _size_of_one(call) * forward
    elif call.op.adds_to_one or call.op.scales_a_sum_with_one:
        # The sigmoid in x * sigmoid(x) may underflow, although the product would not.
        absolute = _size_of_one(call) * _lost_to_underflow(result.dtype, precision)
    else:
        absolute = _absolute_scale(call, result) * forward
    if precision.trusts_eager and _takes_one_pass(call, result):
        absolute = absolute + _error_of_one_pass(call, working)
    if bound := declared(call, precision.absolute):
        # In 16 bits, the terms of its formula round more.
        absolute = absolute + (bound if unit == working else max(bound, unit))
    return Error(forward, backward, absolute)


def error_of_gradient_sum(call: Call, result: Tensor, x: Tensor, precision: Precision) -> float:
    """The gradient of an operand is a sum over each use of its elements, as after a broadcast."""
    uses = result.numel() * _terms(call, result) / max(x.numel(), 1)
    working = min(unit_of(x.dtype, precision), _FLOAT32_UNIT)
    return working * _growth(call, uses) if uses > 1 else 0.0


def _lost_to_underflow(dtype: torch.dtype, precision: Precision) -> float:
    """Inside an op, which flushes in float32 or wider, and may round to the dtype's own spacing."""
    limits, working = limits_of(dtype, precision), _finfo(torch.promote_types(dtype, torch.float32))
    return 4 * max(working.tiny, limits.tiny * limits.eps)


def _terms(call: Call, result: Tensor) -> float:
    """About how many terms are accumulated into one element."""
    if not call.operands or call.op.rounding is Rounding.INTERPOLATION:
        return 1
    if call.op.rounding in (Rounding.NORMWISE, Rounding.DISTANCE):
        return max([1, *(side for operand in call.operands for side in operand.eager.shape)])
    first, weight = call.operands[0].eager, call.operand("weight")
    if call.name == "convolution" and weight:
        transposed = call.attribute("transposed") or "transpose" in call.node.name
        return weight.eager.numel() / max(weight.eager.shape[1 if transposed else 0], 1)
    if call.op.rounding in (Rounding.CONTRACTION, Rounding.ATTENTION):
        sizes = [size for operand in call.operands for size in operand.eager.shape[-2:]]
        left = call.operands[-2].eager if len(call.operands) > 1 else first
        if call.name in ("matmul", "addmm", "baddbmm", "linear"):
            sizes = list((first if call.name == "linear" else left).shape[-1:])
        return max(sizes, default=1)
    if call.name == "batch_norm" and not call.attribute("training"):
        return 1
    if shape := call.attribute("normalized_shape"):
        return math.prod(shape)
    if call.name.endswith("_norm") and first.ndim > 1 and first.shape == result.shape:
        return first.numel() / max(min(first.shape[:2]), 1)
    along = call.attribute("dim")
    if first.shape == result.shape and isinstance(along, int) and first.ndim:
        source = call.operands[-1].eager
        return (source if source.ndim == first.ndim else first).shape[along]
    window = call.attribute("kernel_size") or [1]
    largest = max(operand.eager.numel() for operand in call.operands)
    return max(largest / max(result.numel(), 1), math.prod(window), 1)


def _growth(call: Call, terms: float) -> float:
    """Roundings of a running sum add up where its terms are alike, and else mostly cancel."""
    if terms > 64 and (call.op.rounding in (Rounding.CONTRACTION, Rounding.ATTENTION)):
        factors = [operand.eager for operand in call.operands if operand.eager.numel() >= terms]
        if any(map(_is_varied, factors)):
            return 2 * math.sqrt(terms)
    return terms / 4 + math.sqrt(terms)


def _is_varied(tensor: Tensor) -> bool:
    flat = tensor.flatten()
    start = max(len(flat) - _SAMPLE, 0) // 2
    sample = flat[start : start + _SAMPLE].to(torch.complex128).real
    return len(sample.unique()) > len(sample) / 4 and bool(sample.std() > sample.mean().abs() / 100)


def _errs_as_one(call: Call, precision: Precision) -> bool:
    """May the target compute this op through a sum with 1?"""
    op, named = call.op, precision.error_of_one
    if op.cancels_by_definition:
        return True
    if named is None:
        return op.adds_to_one or op.scales_a_sum_with_one
    return call.name in named or call.node.name in named


def _size_of_one(call: Call) -> Tensor | float:
    """How large that 1 is in units of the result."""
    name = call.name
    if name == "glu":
        return _finite(call.operands[0].eager.chunk(2, call.attribute("dim"))[0]) / 2
    if call.op.scales_a_sum_with_one:
        summed = call.operands[: 2 if name == "lerp" else 1]
        return sum((_finite(operand.eager) for operand in summed), torch.zeros(())) / 2
    gain = abs(call.attribute("alpha") or 1) / min(abs(call.attribute("beta") or 1), 1)
    return max(float(gain), 1.0) / 2


def _absolute_scale(call: Call, result: Tensor) -> Tensor | float:
    """What the relative error applies to, besides the result itself."""
    if call.op.rounding is Rounding.CENTRING_NORM and result.numel():
        return _normalised_mean(call)
    if call.op.rounding is Rounding.CANCELLING_LOSS:
        return _size_of_terms(call)
    if call.name == "pow":  # exp(y * log(x))
        return _finite(result) * _finite(_finite(result).log()) / 4
    if call.op.rounding is Rounding.RANGE and result.numel():
        return _finite(result).max()
    if (
        call.op.rounding is Rounding.INTERPOLATION and result.numel()
    ):  # the coordinates are rounded too
        source = _finite(call.operands[0].eager)
        plane = tuple(range(2, source.ndim))
        longest = max(*source.shape[2:], *result.shape[2:])
        coordinates = longest / 2 if result.element_size() > 2 else 1
        return source.amax(plane, keepdim=True) * coordinates
    if (
        call.op.rounding is Rounding.ATTENTION
        and (value := call.operand("value"))
        and value.eager.numel()
    ):
        return _finite(value.eager).max() / 4  # tiny weights may be rounded to nothing
    return 0.0


def _size_of_terms(call: Call) -> float:
    """A loss near zero is a difference, such as that of a logit and the largest logit."""
    scores = call.operands[0].eager
    weights = filter(None, map(call.operand, ("weight", "pos_weight")))
    gain = math.prod(max(largest(weight.eager), 1) for weight in weights)
    count = max(scores.shape, default=1) if call.attribute("reduction") == _SUMMED else 1
    sizes = _finite(scores)
    # A masked class has no share in the sum of exponentials.
    counts = torch.from_numpy(fillers.are_ordinary(sizes.numpy())) | (scores > 0)
    return count * gain * (2 + largest(sizes * counts)) / 4


def _error_of_distance(call: Call, result: Tensor, relative: float) -> Tensor | float:
    """|x - y|^2 may be worked out as |x|^2 + |y|^2 - 2xy, which cancels for close points."""
    if call.attribute("p") != 2:
        return 0.0
    x, y = (_finite(operand.eager).square().sum(-1) for operand in call.operands)
    of_square = (x[..., :, None] + y[..., None, :]) * relative
    return (of_square / (_finite(result) + of_square.sqrt())).nan_to_num(0.0)


def largest(tensor: Tensor) -> float:
    """The largest finite magnitude."""
    return float(_finite(tensor).max()) if tensor.numel() else 0.0


def _groups(call: Call) -> Tensor | None:
    """The operand of a norm, with each group along the last axis. None with given statistics."""
    source = call.operands[0].eager.double()
    if call.name == "layer_norm":
        return source.flatten(-len(call.attribute("normalized_shape")))
    if call.name == "group_norm":
        count = call.attribute("num_groups") or call.attribute("group")
        return source.reshape(len(source), count, -1)
    if call.attribute("use_input_stats"):
        return source.reshape(*source.shape[:2], -1)
    return source.transpose(0, 1).flatten(1) if call.attribute("training") else None


def _ungrouped(call: Call, groups: Tensor) -> Tensor:
    """Magnitudes in the shape and the units of the norm's result."""
    shape, weight = call.operands[0].eager.shape, call.operand("weight")
    scaled = _finite(groups) * (largest(weight.eager) if weight else 1.0)
    if call.attribute("training"):
        return scaled.reshape(shape[1], shape[0], *shape[2:]).transpose(0, 1)
    return scaled.reshape(shape)


def _normalised_mean(call: Call) -> Tensor | float:
    """The mean in units of the result. Its rounding shifts a group, as no noisy input does."""
    if (groups := _groups(call)) is None:
        return _normalised_given_mean(call)
    variance, mean = torch.var_mean(groups, -1, correction=0, keepdim=True)
    scale = mean * (variance + call.attribute("eps")).rsqrt()
    return _ungrouped(call, scale.expand_as(groups)) / 2


def _normalised_given_mean(call: Call) -> Tensor | float:
    """Each element rounds by itself once the mean is taken off, and a bias may cancel the rest."""
    mean, variance, weight = map(call.operand, ("running_mean", "running_var", "weight"))
    if not (mean and variance):
        return 0.0
    scale = mean.eager.double() * (variance.eager.double() + call.attribute("eps")).rsqrt()
    scale = _finite(scale * weight.eager if weight else scale)
    return scale.view(-1, *[1] * (call.operands[0].eager.ndim - 2)) / 2


def _takes_one_pass(call: Call, result: Tensor) -> bool:
    if not (call.op.one_pass_in_channels_last and result.numel()):
        return False
    return suggest_memory_format(call.operands[0].eager) != torch.contiguous_format


def _error_of_one_pass(call: Call, unit: float) -> Tensor | float:
    """Eager torch's own result is one sample of this error, and may be far better by luck."""
    if (groups := _groups(call)) is None:
        return 0.0
    variance, mean = torch.var_mean(groups, -1, correction=0, keepdim=True)
    lost = mean.square() * unit * (2 + math.sqrt(groups.shape[-1]))
    right, worst = (
        (v + call.attribute("eps")).rsqrt() for v in (variance, (variance - lost).relu())
    )
    return _ungrouped(call, (groups - mean) * (worst - right))


def _finite(tensor: Tensor) -> Tensor:
    magnitude = tensor.abs() if is_real(tensor) else tensor
    return magnitude.to(torch.float64).abs().nan_to_num(0.0, 0.0)


class Noise:
    """The noise of one batch of replicas.

    Coherent noise moves all elements of a tensor alike, as a biased approximation does.
    `stride` is how many steps a replica adds at a rounding whose operand is several steps wide.
    """

    def __init__(self, replicas: int, seed: int, coherent: bool = False, stride: int = 1) -> None:
        self.replicas, self.is_coherent, self.stride = replicas, coherent, stride
        self.has_flipped = False  # whether these replicas took different outcomes anywhere
        self.has_strided = False
        self._position = seed * 7919

    def jitter(self, shape: tuple[int, ...]) -> Tensor:
        """For each replica and element, a number between 0.5 and 1 with a random sign."""
        shape = (self.replicas, *([1] * len(shape) if self.is_coherent else shape))
        count = math.prod(shape)
        self._position = (self._position * 48271 + 11) % 2147483647
        if count > _TABLE // 2:
            return _draw(count, self._position).view(shape)
        start = self._position % (_TABLE - count)
        return _table()[start : start + count].view(shape)

    def choices(self, among: int, elements: int) -> Tensor:
        """For each replica and element, a whole number below `among`."""
        shares = self.jitter((elements,)).abs() * 2 - 1
        return (shares * among).long().clamp_(max=among - 1)

    def applied(
        self, rows: Tensor, relative: Tensor | float, absolute: Tensor | float = 0.0
    ) -> Tensor:
        """A copy of `rows`, with one row for each replica, and noise in all but the first."""
        shape = tuple(rows.shape[1:])
        noisy = rows.expand(self.replicas + 1, *shape).clone(memory_format=torch.contiguous_format)
        replicas = noisy[1:]
        jitter = self._complex_jitter if rows.is_complex() else self.jitter
        replicas.mul_(jitter(shape).mul(relative).add_(1.0))
        if isinstance(absolute, Tensor) or absolute:
            replicas.add_(jitter(shape) * absolute)
        return noisy

    def _complex_jitter(self, shape: tuple[int, ...]) -> Tensor:
        """The error of either part follows the magnitude of the whole."""
        return torch.complex(self.jitter(shape), self.jitter(shape))


@functools.cache
def _table() -> Tensor:
    return _draw(_TABLE, 0)


def _draw(count: int, seed: int) -> Tensor:
    uniform = torch.rand(count, generator=torch.Generator().manual_seed(seed)).sub_(0.5)
    return uniform.add_(uniform.sign(), alpha=0.5).double()
