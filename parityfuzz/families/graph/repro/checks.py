"""The lines that hold `seen` to the right result.

A maintainer trusts a default tolerance and a baseline that the script computes. So the first such
check is written that accepts all that the oracle accepts, and rejects what the target returned.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import ALIASING, DYNAMIC, STATE
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph.repro.literals import LITERAL_ELEMENTS, Literals
from parityfuzz.ops import aten
from parityfuzz.oracles.graph import Expected, expectations, failures
from parityfuzz.oracles.graph.features.gradients import expected_gradients
from parityfuzz.oracles.graph.judge import precision_for
from parityfuzz.oracles.graph.lossy.rounds import with_rounding
from parityfuzz.oracles.graph.pairs import pairs_in
from parityfuzz.oracles.graph.values import is_real, widened

# The rtol and atol that torch.testing.assert_close documents. Other dtypes must be equal.
_DEFAULTS = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex64: (1.3e-6, 1e-5),
    torch.complex128: (1e-7, 1e-7),
}
_EXTREMES = ("max", "min", "argmax", "argmin")
_ONE_INDEX = "# No other index is right: rounding cannot change it, and a tie goes to the first."


def inputs_call(index: int) -> str:
    return f"inputs{index or ''}()"


class Checks:
    def __init__(self, graph: Graph, failure: Failure, traits: Traits) -> None:
        self._graph, self._failure = graph, failure
        self._precision = with_rounding(precision_for(graph, traits), failure.detail)

    def shows(self, seen: Array) -> bool:
        """Whether a script's `seen` is the wrong result that the failure describes."""
        if "elements" not in self._failure.detail:
            return repr(seen) == self._failure.seen
        numbers = seen.torch().flatten().tolist()
        return seen.shape == self._expected.eager.shape and all(
            np.isclose(numbers[one["index"]], complex(one["seen"]), 1e-6, 0, equal_nan=True)
            for one in self._failure.detail["elements"]
        )

    def in_torch(self, source: str, literals: Literals) -> list[str]:
        """`source` gives the target's result."""
        symptom, seen = self._failure.symptom, f"seen = torch.as_tensor({source})"
        is_of_type = symptom in (failures.WRONG_SHAPE, failures.WRONG_DTYPE)
        if is_of_type and self._model_gives_it:
            return [seen, self._from_eager, self._same_type_as_eager()]
        if not is_of_type:
            for by_default in (True, False):
                for baseline, lines in self._baselines():
                    if (bounds := self._bounds(baseline, by_default=by_default)) is not None:
                        flags = ", check_dtype=False" * (len(self._right_dtypes) > 1)
                        check = f"torch.testing.assert_close(seen, expected{bounds}{flags})"
                        lines = lines or [self._numbers(literals.tensor, baseline)]
                        return [seen, *lines, *[_ONE_INDEX] * self._is_an_index, check]
        return list(self.element_by_element(source, literals))

    def in_numpy(self, source: str, literals: Literals) -> list[str]:
        right = self._expected.value.to(self._expected.eager.dtype)
        is_value = "elements" in self._failure.detail and right.dtype != torch.bfloat16
        if not is_value or (bounds := self._bounds(right, by_default=False)) is None:
            return list(self.element_by_element(source, literals))
        check = f"allclose(seen, expected{bounds})"
        return [
            f"seen = np.asarray({source})",
            self._numbers(literals.array, right),
            "assert seen.shape == expected.shape, seen.shape",
            f"np.testing.assert_{check if is_real(right) else 'array_equal(seen, expected)'}",
        ]

    def element_by_element(self, source: str, literals: Literals) -> Iterator[str]:
        """With the oracle's own numbers. It takes the arrays of any framework."""
        yield f"seen = {source}"
        if self._failure.symptom == failures.WRONG_DTYPE:
            dtypes = self._right_dtypes
            yield f'assert str(seen.dtype).removeprefix("torch.") in {dtypes}, seen.dtype'
            return
        yield f"assert tuple(seen.shape) == {tuple(self._expected.eager.shape)}, seen.shape"
        if self._failure.symptom != failures.WRONG_SHAPE:
            yield from self._value_check(self._expected, literals)

    def at_indices(self, literals: Literals) -> Iterator[str]:
        """Of values that must be those at the indices beside them."""
        graph, detail = self._graph, self._failure.detail
        pair = next(one for one in pairs_in(graph) if one.values == detail["output"])
        *_, (source,) = expectations(graph, detail["position"], [pair.source], self._precision)
        yield f"seen, indices = outputs[{pair.values}], np.array(outputs[{pair.indices}].tolist())"
        picked = f"np.take_along_axis({{}}, indices, {pair.axis})"
        yield from self._value_check(source._replace(allowed=None), literals, picked)

    @cached_property
    def _expected(self) -> Expected:
        graph, detail = self._graph, self._failure.detail
        if "gradient" in detail:
            *_, gradients = expected_gradients(graph, detail["round"], self._precision)
            return gradients[int(detail["gradient"])]
        sides = {"input": graph.inputs, "buffer": graph.buffers}
        leaves = [leaves[detail[side]].id for side, leaves in sides.items() if side in detail]
        name = leaves[0] if leaves else graph.outputs[detail["output"]]
        *_, (expected,) = expectations(graph, detail["position"], [name], self._precision)
        return expected

    @property
    def _right_dtypes(self) -> list[str]:
        dtype = str(self._expected.eager.dtype).removeprefix("torch.")
        return sorted({dtype, self._precision.dtypes.get(dtype, dtype)})

    @property
    def _model_gives_it(self) -> bool:
        """Whether one call of a new model computes the result."""
        detail = self._failure.detail
        features = set(self._graph.features)
        is_stateless = bool(features & {DYNAMIC, ALIASING}) and STATE not in features
        is_alone = not detail["position"] or is_stateless
        return "output" in detail and is_alone

    @property
    def _is_an_index(self) -> bool:
        """Of a maximum or a minimum, which PyTorch asks fuzzers not to compare blindly."""
        detail = self._failure.detail
        if "output" not in detail or self._expected.eager.dtype != torch.int64:
            return False
        name = self._graph.outputs[detail["output"]]
        return any(
            node.name in _EXTREMES
            and node.results[-1] == name
            and (len(node.results) > 1 or node.name.startswith("arg"))
            for node in self._graph.nodes
        )

    @property
    def _from_eager(self) -> str:
        detail = self._failure.detail
        call = f"Model()(*{inputs_call(detail['round'])})"
        return f"expected = {call}[{detail['output']}]  # eager torch"

    def _same_type_as_eager(self) -> str:
        if self._failure.symptom == failures.WRONG_SHAPE:
            return 'assert seen.shape == expected.shape, f"{seen.shape}, not {expected.shape}"'
        dtypes = [f"torch.{name}" for name in self._right_dtypes]
        test = f"in ({', '.join(dtypes)})" if dtypes[1:] else "== expected.dtype"
        return f'assert seen.dtype {test}, f"{{seen.dtype}}, not {{expected.dtype}}"'

    def _baselines(self) -> Iterator[tuple[Tensor, list[str]]]:
        """Each with the lines that compute it. The oracle's numbers have none."""
        expected, detail = self._expected, self._failure.detail
        if not self._model_gives_it:
            yield expected.value.to(expected.eager.dtype), []
            return
        if (wide := self._in_float64) is not None:
            are_floats = all(
                x.value.dtype.startswith(("float", "bfloat")) for x in self._graph.inputs
            )
            cast = "x.double()" if are_floats else "x.double() if x.is_floating_point() else x"
            lines = [
                f"in_float64 = [{cast} for x in {inputs_call(detail['round'])}]",
                f"expected = Model().double()(*in_float64)[{detail['output']}].to({wide.dtype})",
            ]
            yield wide, lines
        yield expected.eager, [self._from_eager]

    @cached_property
    def _in_float64(self) -> Tensor | None:
        """What the model gives in float64, rounded. None where it does not run so."""
        detail, dtype = self._failure.detail, self._expected.eager.dtype
        if dtype == torch.float64 or any(leaf.is_number for leaf in self._graph.inputs):
            return None
        given = aten.input_tensors(self._graph, detail["round"])
        inputs = [x.double() if x.is_floating_point() else x for x in given]
        try:
            result: Tensor = to_module(self._graph).double()(*inputs)[detail["output"]]
        except aten.REJECTIONS:  # such as a product with a tensor that the model makes in float32
            return None
        return result.detach().to(dtype) if result.dtype == torch.float64 else None

    def _bounds(self, baseline: Tensor, *, by_default: bool) -> str | None:
        """Further arguments of `assert_close`. None where it cannot tell right from wrong."""
        expected = self._expected
        if expected.allowed or expected.masked.any() or baseline.shape != expected.value.shape:
            return None
        reach = _reach(expected, baseline)
        if not reach.isfinite().all() or (reach.any() and not is_real(baseline)):
            return None
        rtol, atol = (
            _DEFAULTS.get(baseline.dtype, (0, 0)) if by_default else (0, _rounded_up(reach))
        )
        allowed = atol + rtol * widened(baseline).abs().nan_to_num(0.0, 0.0)
        if (reach > allowed).any() or not self._is_outside(baseline, allowed):
            return None
        bounds = "" if by_default else f", rtol=0, atol={atol:g}"
        return bounds + ", equal_nan=True" * bool(baseline.isnan().any())

    def _is_outside(self, baseline: Tensor, allowed: Tensor) -> bool:
        """Whether an element that the target got wrong is further from `baseline` than allowed."""
        rights, bounds = baseline.flatten(), allowed.flatten()
        return any(
            not abs(complex(one["seen"]) - rights[one["index"]].item()) <= bounds[one["index"]]
            for one in self._failure.detail.get("elements", ())
        )

    @staticmethod
    def _numbers(spell: Callable[[str, Array], str], right: Tensor) -> str:
        note = "  # computed in float64" * is_real(right)
        return f"expected = {spell('expected', Array.of(right))}{note}"

    def _value_check(
        self, expected: Expected, literals: Literals, picked: str = "{}"
    ) -> Iterator[str]:
        """`picked` takes the elements that `seen` stands for from an array."""
        value, tolerance, axis = expected.allowed or (expected.value, expected.tolerance, None)
        is_one_of = value.ndim > tolerance.ndim
        if value.is_floating_point() or value.is_complex():
            short = value.to(torch.promote_types(expected.eager.dtype, torch.float32))
            slack = (short - value).abs().nan_to_num(0.0, 0.0)
            value, tolerance = short, tolerance + (slack.amax(0) if is_one_of else slack)
        yield "seen = np.array(seen.tolist())"
        if axis is not None:
            yield f"seen = np.sort(seen, {axis})  # any order will do"
        right = picked.format(literals.array("expected", Array.of(value)))
        yield f"expected = {right}  # computed in float64"
        if not tolerance.any() and not is_one_of:
            yield "np.testing.assert_array_equal(seen, expected)"
            return
        if tolerance.numel() <= LITERAL_ELEMENTS:
            rounded = [float(f"{number * 1.005:.2e}") for number in tolerance.flatten().tolist()]
            tolerance = torch.tensor(rounded, dtype=torch.float64).reshape(tolerance.shape)
        note = "  # inf: any value will do" if tolerance.isinf().any() else ""
        yield f"tolerance = {picked.format(literals.array('tolerance', Array.of(tolerance)))}{note}"
        if value.is_floating_point() or value.is_complex():
            bound = "np.nan_to_num(tolerance)" if note else "tolerance"
            yield f"close = np.isclose(seen, expected, rtol=0, atol={bound}, equal_nan=True)"
        elif tolerance.nan_to_num(0.0, 0.0).any():
            yield "close = abs(seen.astype(int) - expected) <= tolerance"
        else:
            yield "close = seen == expected"
        close = "(close | np.isinf(tolerance))" if note else "close"
        close += ".any(0)" * is_one_of  # of the values that were written to one place
        yield f'assert {close}.all(), f"expected {{expected}}, but got {{seen}}"'


def _reach(expected: Expected, baseline: Tensor) -> Tensor:
    """How far from `baseline` each element of a right result may be."""
    value = expected.value
    is_same = (value == baseline) | (value.isnan() & baseline.isnan())
    distance = (widened(value) - widened(baseline)).abs().masked_fill(is_same, 0)
    return expected.tolerance + distance


def _rounded_up(reach: Tensor) -> float:
    """The widest, to one digit."""
    if not reach.any():
        return 0.0
    widest = float(reach.max())
    unit = 10.0 ** math.floor(math.log10(widest))
    return (math.floor(widest / unit) + 1) * unit
