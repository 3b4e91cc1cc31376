"""The gradients that one round must give: autograd in float64, and replicas of it with noise.

Each node's operands, results and gradients get noise of the size of honest rounding. At a kink,
such as relu at 0 or a tie in amax, the replicas fall on both sides. So the tolerance there covers
every one-sided derivative, and all that lies between.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Node
from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import aten
from parityfuzz.ops.calls import gradients_of
from parityfuzz.ops.op import Rounding
from parityfuzz.oracles.graph import rounding
from parityfuzz.oracles.graph.expectation import Expected
from parityfuzz.oracles.graph.features.plain import nodes_in_round
from parityfuzz.oracles.graph.leeway import torch_bugs
from parityfuzz.oracles.graph.values import SAFETY, Call, Storage, Value, is_real, widened

_BATCHES = (3, 9, 20)  # of replicas. A case that passes early needs no later one.
# Each replica breaks a tie in one way. These follow for as long as a batch meets a new one,
# and a gradient with still more is masked.
_FURTHER_BATCHES, _NEW_SIDE = (40, 80, 160), 16
_BACKWARD_STEPS = 4  # a derivative's formula rounds about this many times as often as its op
_NEAR_EAGER = 4  # in units of the last place
_NUDGE = 1e-30  # moves an exact zero to one side of a kink
# Their derivatives multiply an error by an operand. That of logsumexp is exp(x - result), say.
_MAGNIFYING = (Rounding.ATTENTION, Rounding.EXPONENTIAL_SUM, Rounding.NORMWISE)


def eager_gradients(graph: Graph, index: int) -> list[Tensor]:
    """Of `graph.learnt`, in the graph's own dtypes. Raises what torch raises."""
    values = aten.leaf_tensors(graph, index)
    return _differentiated(graph, values, aten.run_node)


def expected_gradients(graph: Graph, index: int, precision: Precision) -> Iterator[list[Expected]]:
    """Ever wider expectations. Only the last is wide enough for a finding."""
    eager = eager_gradients(graph, index)
    yield [Expected(widened(one), _few_roundings(one), one) for one in eager]
    run = _NoisyRun(replace(graph, nodes=nodes_in_round(graph, index)), index, precision)
    exact = run.gradients(seed=None)
    spreads = [_distance(one, right) for one, right in zip(eager, exact, strict=True)]
    garbled = _with_garbled_gradients(list(run.calls.values()))
    for leaf, spread in zip(graph.learnt, spreads, strict=True):
        if leaf.id in garbled:
            spread.fill_(math.inf)
    for batch, replicas in enumerate((*_BATCHES, *_FURTHER_BATCHES)):
        before = spreads
        for seed in range(batch * 1000, batch * 1000 + replicas):
            for replica in (run.gradients(seed), run.eager_nearby(seed)):
                pairs = zip(replica, exact, spreads, strict=True)
                spreads = [spread.maximum(_distance(one, right)) for one, right, spread in pairs]
        growing = [x for x, old in zip(spreads, before, strict=True) if (x > old * _NEW_SIDE).any()]
        if replicas == _FURTHER_BATCHES[-1]:
            for spread in growing:
                spread.fill_(math.inf)
        yield [
            Expected(right, _tolerance(spread, own.dtype), own)
            for right, spread, own in zip(exact, spreads, eager, strict=True)
        ]
        if replicas >= _BATCHES[-1] and not growing:
            return


def _with_garbled_gradients(calls: Sequence[Call]) -> set[str]:
    """The values whose gradients pass through a derivative that torch gets wrong.

    So is that of each call which reads a wrong result, however far downstream.
    """
    wrong, garbled = set[str](), set[str]()
    for call in calls:
        if torch_bugs.garbles(call) or not wrong.isdisjoint(call.node.operands()):
            wrong.update(call.node.results)
    for call in reversed(calls):
        results = set(call.node.results)
        if results & wrong or results & garbled or torch_bugs.garbles_gradient(call):
            garbled.update(call.node.operands())
    return garbled


def _few_roundings(eager: Tensor) -> Tensor:
    """Eager torch is an honest back end, so what is this near to it needs no replicas."""
    size = widened(eager).abs().nan_to_num(0, 0, 0)
    usual = size.median() if size.numel() else size
    return size.maximum(usual) * (_NEAR_EAGER * torch.finfo(eager.dtype).eps)


def _distance(seen: Tensor, right: Tensor) -> Tensor:
    """Infinite where either is not finite: equivalent formulas disagree at a pole."""
    return (widened(seen) - right).abs().nan_to_num(math.inf, math.inf)


def _tolerance(spread: Tensor, dtype: torch.dtype) -> Tensor:
    return spread * SAFETY + torch.finfo(dtype).tiny


def _differentiated(graph: Graph, values: aten.Values, step: Any) -> list[Tensor]:
    with torch.enable_grad():
        leaves = [values[leaf.id].requires_grad_() for leaf in graph.learnt]
        aten.run_nodes(graph.nodes, values, step)
        return gradients_of([values[name] for name in graph.outputs], leaves)


class _NoisyRun:
    def __init__(self, graph: Graph, index: int, precision: Precision) -> None:
        self._graph, self._index = graph, index
        eager = aten.run_eagerly(graph, index)
        known = {name: Value(tensor, Storage(False)) for name, tensor in eager.items()}
        self.calls = {node.results: Call(node, known) for node in graph.nodes}
        self._errors = {
            results: _error_of(call, eager[results[0]], precision)
            for results, call in self.calls.items()
        }
        self._summing = {
            results: [
                rounding.error_of_gradient_sum(call, eager[results[0]], x.eager, precision)
                if x.eager.is_floating_point()
                else 0.0
                for x in call.operands
            ]
            for results, call in self.calls.items()
        }
        self._random: torch.Generator | None = None

    def gradients(self, seed: int | None) -> list[Tensor]:
        """Without a seed, there is no noise."""
        self._random = None if seed is None else torch.Generator().manual_seed(seed)
        leaves = aten.leaf_tensors(self._graph, self._index)
        values = {name: widened(x) if is_real(x) else x for name, x in leaves.items()}
        return _differentiated(self._graph, values, self._step)

    def eager_nearby(self, seed: int) -> list[Tensor]:
        """Eager torch on leaves that differ in their last bit.

        Its formula for a derivative may cancel where the derivative itself is tame, as that of a
        layer norm does. A compiler may use that formula, and one run of it can be right by luck.
        """
        self._random = torch.Generator().manual_seed(seed)
        values = aten.leaf_tensors(self._graph, self._index)
        for name, x in values.items():
            if x.is_floating_point():
                moved = x.nextafter((self._jitter(x) * math.inf).to(x.dtype))
                values[name] = torch.where(x.isfinite() & (x != 0), moved, x)
        return _differentiated(self._graph, values, aten.run_node)

    def _step(self, node: Node, values: aten.Values) -> Sequence[Tensor]:
        call, error = self.calls[node.results], self._errors[node.results]
        operands = [values[name] for name in node.operands()]
        if self._random is None or error is None:
            return tuple(map(_in_float64, call.run(operands, call.wide_changes())))
        arriving: list[float] = [0.0]  # the size of the gradient of the results, once it is there
        operands = [
            self._operand(x, error, summing, _gain(call, error), arriving)
            for x, summing in zip(operands, self._summing[node.results], strict=True)
        ]
        results = list(map(_in_float64, call.run(operands, call.wide_changes())))
        if call.op.open_signs:
            self._choose_signs(results, call.op.open_signs, max(operands[0].shape[-2:]))
        return tuple(self._result(result, error, arriving) for result in results)

    def _choose_signs(
        self, results: list[Tensor], open_signs: Sequence[tuple[int, int]], most_vectors: int
    ) -> None:
        """A factorization may negate any of its vectors, and the gradient then changes too."""
        signs = self._jitter(torch.empty(most_vectors)).sign()
        for position, axis in open_signs:
            if (result := results[position]).ndim > 1:
                own = signs[: result.shape[axis]]
                results[position] = result * (own if axis == -1 else own[:, None])

    def _operand(
        self, x: Tensor, error: rounding.Error, summing: float, gain: float, arriving: list[float]
    ) -> Tensor:
        if not x.is_floating_point():
            return x
        share = max(error.backward, error.forward)
        noisy = x + self._jitter(x) * (x.detach().abs().nan_to_num(0, 0, 0) * share + _NUDGE)
        if noisy.requires_grad:
            rounded = share + summing / _BACKWARD_STEPS  # the sum is taken once
            noisy.register_hook(lambda g: self._rounded(g, rounded, gain * arriving[0]))
        return noisy

    def _result(self, y: Tensor, error: rounding.Error, arriving: list[float]) -> Tensor:
        if not y.is_floating_point():
            return y

        def arrive(gradient: Tensor | None) -> Tensor | None:
            if gradient is not None and gradient.numel():
                arriving[0] = max(arriving[0], float(gradient.abs().nan_to_num(0, 0, 0).max()))
            return self._rounded(gradient, error.forward, 0.0)

        size = y.detach().abs().nan_to_num(0, 0, 0)
        absolute = error.absolute if _fits(error.absolute, y) else 0.0
        noisy = y + self._jitter(y) * (size * error.forward + absolute)
        if noisy.requires_grad:
            noisy.register_hook(arrive)
        return noisy

    def _rounded(self, gradient: Tensor | None, share: float, floor: float) -> Tensor | None:
        if gradient is None:
            return None
        size = gradient.abs().nan_to_num(0, 0, 0) + floor
        return gradient + self._jitter(gradient) * size * (share * _BACKWARD_STEPS)

    def _jitter(self, like: Tensor) -> Tensor:
        uniform = torch.rand(like.shape, generator=self._random, dtype=torch.float64) - 0.5
        return uniform + uniform.sign() / 2


def _error_of(call: Call, result: Tensor, precision: Precision) -> rounding.Error | None:
    """None for an op that only moves values. An exact op still gets noise, for its kinks."""
    floats = [x for x in (result, *(o.eager for o in call.operands)) if x.is_floating_point()]
    narrows = len({x.dtype for x in floats}) > 1
    moves = call.op.rounding in (Rounding.COPY, Rounding.CONSTANT) and not call.accumulates
    if not floats or (moves and not narrows and result.numel() <= floats[-1].numel()):
        return None
    if result.is_floating_point() and not call.op.is_exact:
        return rounding.error_of(call, result, precision)
    return rounding.Error(2 * max(rounding.unit_of(x.dtype, precision) for x in floats))


def _gain(call: Call, error: rounding.Error) -> float:
    """How large the terms of a derivative may be, per unit of the gradient that arrives.

    They may cancel, as in 1 - tanh(x) ** 2, so a small derivative keeps their rounding errors.
    """
    if call.op.is_exact or call.op.rounding in (Rounding.SUM, Rounding.PRODUCT):
        return 0.0
    sizes = [
        float(operand.eager.abs().nan_to_num(0, 0, 0).max())
        for operand in call.operands
        if operand.eager.is_floating_point() and operand.eager.numel()
    ]
    if call.op.rounding is Rounding.CENTRING_NORM or call.attribute("eps"):
        # The rounding of a mean far from zero is magnified once more.
        shift = rounding.largest(torch.as_tensor(error.absolute)) / error.forward
        return max([1.0, *sizes[1:]]) * max(1.0, shift) / math.sqrt(call.attribute("eps") or 1e-5)
    if call.op.derivative_divides:
        x = call.operands[0].eager
        return max(1.0, rounding.largest(x.double().reciprocal()))
    multiplies = call.op.scales_a_sum_with_one or call.op.rounding in _MAGNIFYING
    multiplies |= call.op.takes_variance  # each term has the rounding of one mean
    return max([1.0, *sizes]) if multiplies else 1.0


def _fits(absolute: Tensor | float, result: Tensor) -> bool:
    """The absolute error is that of an op's first result."""
    shape = absolute.shape if isinstance(absolute, Tensor) else ()
    pairs = zip(reversed(shape), reversed(result.shape), strict=False)
    return len(shape) <= result.ndim and all(ours in (1, its) for ours, its in pairs)


def _in_float64(tensor: Tensor) -> Tensor:
    return widened(tensor) if is_real(tensor) else tensor
