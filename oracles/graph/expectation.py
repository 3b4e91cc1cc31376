"""What one round of a graph must give: values, and a tolerance that grows with the evidence."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import aten
from parityfuzz.oracles.graph.reference import Reference
from parityfuzz.oracles.graph.rounding import Noise
from parityfuzz.oracles.graph.values import Value, differ, is_real, widened

# Replicas, and whether their noise is coherent. A case that passes early needs no later batch.
_BATCHES = ((4, False), (10, False), (10, True), (20, False), (20, False))
_BATCHES_OF_A_MODEL = ((2, False), (2, True), (2, False), (2, False))
_MODEL_ELEMENTS = 1 << 19
# A tolerance of half the value says nothing, unless both are close to zero.
_USELESS_SHARE, _NEARLY_ZERO = 0.5, 0.05


class Expected(NamedTuple):
    """Of one tensor. An infinite tolerance masks its element."""

    value: Tensor  # in float64, unless it holds integers or booleans
    tolerance: Tensor
    eager: Tensor

    @property
    def masked(self) -> Tensor:
        return self.tolerance.isinf()

    def wrong(self, seen: Tensor) -> Tensor:
        """Where `seen`, which may have another dtype, breaks the expectation."""
        if not is_real(self.value) and not is_real(seen):
            return (seen.long() != self.value.long()) & ~self.masked
        value, seen = widened(self.value), widened(seen)
        return differ(seen, value) & ~((seen - value).abs() <= self.tolerance) & ~self.masked


def expectations(
    graph: Graph, position: int, wanted: Sequence[str], precision: Precision, size: int = 0
) -> Iterator[list[Expected]]:
    """Ever wider expectations of the values `wanted`, at one position of `graph.rounds`.

    Only the last is wide enough for a finding. `size` is that of the largest value, if known.
    """
    size = max([size, *(leaf.value.size for leaf in graph.leaves)])
    batches = _BATCHES_OF_A_MODEL if size > _MODEL_ELEMENTS else _BATCHES
    stale = written_consts(graph) if position else ()
    known: list[Expected] = []
    for seed, (replicas, coherent) in enumerate(batches, 1):
        noise = Noise(replicas, seed, coherent)
        values = Reference(graph.rounds[position], precision, noise, stale).run(graph, wanted)
        found = [_expected(value) for value in values]
        if known:
            pairs = zip(found, known, strict=True)
            found = [
                new._replace(tolerance=new.tolerance.maximum(old.tolerance)) for new, old in pairs
            ]
        known = found
        yield known


def _expected(value: Value) -> Expected:
    eager = value.eager
    centre = value.rows()[0].clone() if is_real(eager) else eager
    if value.storage.rows is None:
        tolerance = torch.zeros(eager.shape, dtype=torch.float64)
    else:
        tolerance = value.reach()
        useless = tolerance > (centre.abs() * _USELESS_SHARE).clamp_(min=_NEARLY_ZERO)
        tolerance.masked_fill_(useless, math.inf)
    if (mask := value.doubt()) is not None:
        tolerance.masked_fill_(mask, math.inf)
    return Expected(centre, tolerance, eager)


def written_consts(graph: Graph) -> Collection[str]:
    """Whether a write to a const lasts into the next round is each back end's own choice."""
    if not any(map(aten.writes, all_nodes(graph.nodes))):
        return ()
    tensors = aten.leaf_tensors(graph)
    versions = {leaf.id: tensors[leaf.id]._version for leaf in graph.consts}
    aten.run_nodes(graph.nodes, tensors)
    return {name for name, version in versions.items() if tensors[name]._version != version}
