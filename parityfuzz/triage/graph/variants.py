"""Variants of a graph that differ from it in one respect, such as its dtype or one attribute."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator

import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf, Node, Ref
from parityfuzz.families.graph.editing import (
    attribute_edits,
    edits,
    enrichment,
    feature_edits,
    grid_edits,
    leaf_edits,
    shape_edits,
)
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import kin_of
from parityfuzz.ops.facts import graph_facts
from parityfuzz.ops.op import ELEMENTWISE
from parityfuzz.ops.table import record
from parityfuzz.triage.graph.attribute_variants import attribute_variants


def _with_consumers(graph: Graph) -> Graph:
    """With an op between each leaf that is an output, and that output."""
    leaves, first = {leaf.id for leaf in graph.leaves}, int(edits.fresh_id(graph)[1:])
    nodes = {
        name: Node("mul.Tensor", {"self": Ref(name), "other": 3}, (f"v{number}",))
        for number, name in enumerate(graph.outputs, first)
        if name in leaves
    }
    outputs = tuple(nodes[name].results[0] if name in nodes else name for name in graph.outputs)
    return replace(graph, nodes=(*graph.nodes, *nodes.values()), outputs=outputs)


def _with_every_leaf_used(graph: Graph) -> Graph:
    return _with_consumers(replace(graph, outputs=(*graph.outputs, *edits.unused_leaves(graph))))


def _with_an_input(graph: Graph) -> Graph:
    extra = Leaf(edits.fresh_id(graph), Array.of(torch.ones(2)))
    return _with_every_leaf_used(replace(graph, leaves=(*graph.leaves, extra)))


def _other_dtypes(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    dtypes = sorted({leaf.value.dtype for leaf in graph.leaves})
    for old in dtypes:
        yield from (leaf_edits.cast(graph, old, new) for new in kin_of(old))
    whole = all(leaf.value.torch().double().frac().eq(0).all() for leaf in graph.leaves)
    if dtypes == ["float32"] and whole:
        yield leaf_edits.cast(graph, "float32", "int32")


def _other_ranks(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    if "rank: at least 3" in facts:
        yield from (
            lower for _, lower in shape_edits.lower_ranks(graph, largest=enrichment.LONGEST_GROWN)
        )
    if "rank: at least 3" in facts or "rank: a scalar operand" in facts:
        yield from shape_edits.higher_ranks(graph)
    if "rank: a scalar operand" in facts:
        scalars = (leaf for leaf in graph.leaves if not leaf.value.shape)
        yield edits.with_leaves(graph, (leaf_edits.mapped(x, torch.atleast_1d) for x in scalars))


def _other_sizes(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    for axis, size in shape_edits.axes_of(graph).items():
        smaller = [new for new in (4096, 1024, 256, 128, 64, 32, 16, 8) if new < size]
        for new in smaller[:2] if size else (2, 1):
            yield from shape_edits.with_size(graph, axis, new)[:1]


def _other_shapes(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield from (ordinary for _, ordinary in shape_edits.ordinary_ranks(graph))
    is_pointwise = all(record(node.name).kind == ELEMENTWISE for node in graph.nodes)
    if "shape: operands differ" in facts and is_pointwise:
        shape = torch.broadcast_shapes(*(leaf.value.shape for leaf in graph.leaves))
        row_major = (leaf for leaf in graph.leaves if not leaf.layout.order)
        expanded = (leaf_edits.mapped(leaf, lambda x: x.expand(shape)) for leaf in row_major)
        yield edits.with_leaves(graph, expanded)


def _other_values(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    def changed(change: Callable[[torch.Tensor], torch.Tensor]) -> Graph:
        signed = (leaf for leaf in graph.leaves if leaf.value.dtype not in ("bool", "uint8"))
        return edits.with_leaves(graph, (leaf_edits.mapped(leaf, change) for leaf in signed))

    if "values: not finite" in facts:
        yield changed(lambda x: x.nan_to_num(1.5, 2.5, -2.5))
        yield changed(lambda x: x.nan_to_num(math.inf, math.nan, math.nan))
    if "values: past 2^24" in facts:
        yield changed(lambda x: torch.where(x.isfinite() & (x.double().abs() > 2**24), 100, x))
    if "values: negative" in facts:
        yield changed(torch.abs)
        yield changed(
            lambda x: x - x.nan_to_num(0, 0, 0).min().clamp(max=1) + 1 if x.numel() else x
        )
    if "values: past 16" in facts and "values: not finite" not in facts:
        yield changed(lambda x: torch.where(x.double().abs() > 16, x.fmod(13), x))
    if "values: close together" in facts:
        yield changed(lambda x: x + leaf_edits.ramp(x.shape, x.dtype) * x)
    if "values: ties" in facts:
        yield changed(_without_ties)
    if "values: zero" in facts:
        yield changed(lambda x: x.masked_fill(x == 0, 0.25) if x.is_floating_point() else x)
        yield changed(lambda x: x.masked_fill(x == 0, -3) if x.is_floating_point() else x)


def _without_ties(tensor: torch.Tensor) -> torch.Tensor:
    steps = leaf_edits.ramp(tensor.shape, tensor.dtype)
    return tensor + (steps / 64 if tensor.is_floating_point() else steps)


def _other_roles(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    for leaves in [graph.consts, *([leaf] for leaf in graph.consts[:3])] if graph.consts else ():
        yield edits.with_leaves(graph, map(leaf_edits.as_input, leaves))
    for role in ("parameter", "buffer") if graph.consts else ():
        yield edits.with_leaves(graph, (replace(leaf, role=role) for leaf in graph.consts))


def _fewer_operands(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield from (apart for _, apart in edits.separate_operands(graph))
    for position, node in enumerate(graph.nodes):
        if "tensors" in node.args and "size: empty" not in facts:
            yield from (shorter for _, shorter in attribute_edits.shorter_lists(graph, position))


def _default_layouts(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield edits.with_leaves(graph, (replace(leaf, layout=Layout()) for leaf in graph.leaves))
    yield edits.with_leaves(
        graph, (replace(x, layout=Layout(x.layout.order)) for x in graph.leaves)
    )


def _out_of_place(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    return (pure for _, pure in edits.out_of_place(graph))


def _other_outputs(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield _with_consumers(graph)
    yield from (fewer for _, fewer in edits.fewer_outputs(graph))


def _other_leaves(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield _with_every_leaf_used(graph)
    if not graph.inputs:
        yield _with_an_input(graph)


def _simple_names(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    yield edits.with_leaves(graph, (replace(leaf, name="") for leaf in graph.leaves))


def _last_node_alone(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    if len(graph.nodes) > 1:
        yield edits.keeping(graph, {len(graph.nodes) - 1})


def _without_feature(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    for index in sorted(set(graph.rounds))[::-1]:
        yield from feature_edits.with_fewer_features(graph, index)


_BY_TOPIC: dict[str, Callable[[Graph, frozenset[str]], Iterable[Graph]]] = {
    "dtype": _other_dtypes,
    "feature": _without_feature,
    "graph": _last_node_alone,
    "grid": lambda graph, facts: grid_edits.other_grids(graph),
    "layout": _default_layouts,
    "leaves": _other_leaves,
    "name": _simple_names,
    "op writes": _out_of_place,
    "operands": _fewer_operands,
    "outputs": _other_outputs,
    "rank": _other_ranks,
    "role": _other_roles,
    "shape": _other_shapes,
    "size": _other_sizes,
    "values": _other_values,
}


def variants_of(graph: Graph, about: str) -> Iterator[Graph]:
    """Those that may differ from `graph` in the facts of the topic `about`. Not all are sound."""
    with contextlib.suppress(*aten.REJECTIONS):  # an edit that cannot be built ends the series
        if about.startswith("."):
            for position in reversed(range(len(graph.nodes))):
                yield from attribute_variants(graph, position, about[1:])
        elif about in _BY_TOPIC:
            for variant in _BY_TOPIC[about](graph, graph_facts(graph)):
                yield edits.without_new_unused_leaves(variant, graph)
