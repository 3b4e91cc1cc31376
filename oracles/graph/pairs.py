"""An unsorted `topk` may choose its order, but each value must be the one at its index."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from parityfuzz.cases.graph import Graph, Ref, all_nodes
from parityfuzz.ops import aten
from parityfuzz.oracles.graph.expectation import Expected


class Pair(NamedTuple):
    values: int  # the number of an output, as is the next
    indices: int
    source: str
    axis: int


def pairs_in(graph: Graph) -> Iterator[Pair]:
    """Those that are outputs, and that no later write can have changed."""
    for node in reversed(graph.nodes):
        if any(map(aten.writes, all_nodes((node,)))):
            return
        if node.name == "topk" and set(node.results) <= set(graph.outputs):
            given = {**aten.defaults(node.op), **node.args}
            source, axis = given["self"], given["dim"]
            assert isinstance(source, Ref) and isinstance(axis, int)
            if not given["sorted"]:
                values, indices = map(graph.outputs.index, node.results)
                yield Pair(values, indices, source.id, axis)


def at_indices(source: Expected, indices: Tensor, axis: int) -> Expected:
    # Where the source is masked, an index may be anything.
    indices = indices.long().clamp(0, source.eager.size(axis) - 1)
    value, tolerance, eager = (
        one.gather(axis, indices) for one in (source.value, source.tolerance, source.eager)
    )
    return Expected(value, tolerance, eager)
