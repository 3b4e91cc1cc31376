"""What the data of a graph may hold, for each feature."""

from collections.abc import Iterator

from parityfuzz.cases.graph import Graph, Leaf, all_nodes
from parityfuzz.cases.plan import (
    ALIASING,
    DYNAMIC,
    FEATURE_SETS,
    features_in,
    name_of,
    stored_features,
)

_KNOWN = {stored_features(features_in(name)) for name in FEATURE_SETS}


def feature_flaw(graph: Graph) -> str:
    """The first rule that the graph breaks, in words. Empty where it breaks none."""
    return next(_flaws(graph), "")


def _flaws(graph: Graph) -> Iterator[str]:
    if graph.features not in _KNOWN:
        yield f"the graph has the unknown feature {name_of(graph.features)[:80]!r}"
    inputs = {leaf.id: leaf for leaf in graph.inputs}
    numbers = {leaf.id for leaf in graph.leaves if leaf.is_number}
    for leaf in graph.leaves:
        if not all(_may_follow(leaf, later.shape, graph) for later in leaf.reruns):
            yield f"leaf {leaf.id!r} changes its dtype or shape between rounds"
        if leaf.is_number and (
            DYNAMIC not in graph.features
            or (leaf.role, leaf.value.shape) != ("input", ())
            or leaf.value.dtype not in ("int64", "float64")
        ):
            yield f"leaf {leaf.id!r} cannot be a Python number"
        if leaf.overlap and not _may_overlap(leaf, inputs, graph):
            yield f"leaf {leaf.id!r} cannot lie in the storage of {leaf.overlap.other[:80]!r}"
    for node in all_nodes(graph.nodes):
        for size in node.sizes():
            if DYNAMIC not in graph.features or (size.axis is None) != (size.of in numbers):
                yield f"{node.op} cannot read a size of {size.of[:80]!r}"
        if numbers and numbers.intersection((*node.operands(), *graph.outputs)):
            yield "a Python number is used as a tensor"


def _may_follow(leaf: Leaf, shape: tuple[int, ...], graph: Graph) -> bool:
    """torch makes a constant of a size that is 0 or 1 in the example."""
    first = leaf.value.shape
    if DYNAMIC not in graph.features or len(shape) != len(first):
        return shape == first
    return all(a == b or (a > 1 and b > 0) for a, b in zip(first, shape, strict=True))


def _may_overlap(leaf: Leaf, inputs: dict[str, Leaf], graph: Graph) -> bool:
    """With an earlier input of its dtype, and in one pair only."""
    others = [one.overlap.other for one in inputs.values() if one.overlap]
    other = inputs.get(leaf.overlap.other) if leaf.overlap else None
    order = list(inputs)
    return (
        ALIASING in graph.features
        and other is not None
        and leaf.id in inputs
        and order.index(other.id) < order.index(leaf.id)
        and other.value.dtype == leaf.value.dtype
        and not other.overlap
        and others.count(other.id) == 1
    )
