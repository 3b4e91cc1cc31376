"""Edits that take a graph's feature away, or leave less of it."""

from collections.abc import Iterator

import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf, Overlap, Size
from parityfuzz.cases.plan import DYNAMIC, STATE
from parityfuzz.families.graph.editing import edits
from parityfuzz.families.graph.editing.edits import Edit
from parityfuzz.ops import aten, sizes
from parityfuzz.ops.sizes import Lengths
from parityfuzz.oracles.graph.features.plain import plain


def with_fewer_features(graph: Graph, index: int) -> Iterator[Graph]:
    if graph.features:
        yield _without_features(graph, index)


def _without_features(graph: Graph, index: int) -> Graph:
    """A graph of one round, on the values that round `index` starts with."""
    if DYNAMIC in graph.features:
        return edits.without_new_unused_leaves(plain(graph, index), graph)
    values = aten.leaf_tensors(graph, index)
    state = aten.written_leaves(graph) if STATE in graph.features else ()
    leaves = (
        replace(leaf, value=Array.of(values[leaf.id]), reruns=(), overlap=None)
        for leaf in graph.leaves
    )
    plain_leaves = (replace(x, role="input", name="") if x.id in state else x for x in leaves)
    return replace(graph, leaves=tuple(plain_leaves), features=())


def less_of_the_feature(graph: Graph) -> Iterator[Edit]:
    if graph.features:
        yield from _fewer_overlaps(graph)
        yield from _fewer_symbols(graph)
        yield from _simpler_sizes(graph)
        yield from _shorter_axes(graph)


def _fewer_overlaps(graph: Graph) -> Iterator[Edit]:
    for leaf in graph.inputs:
        if leaf.overlap:
            apart = replace(leaf, overlap=None, layout=Layout(leaf.layout.order))
            yield (leaf.id, "apart"), edits.with_leaves(graph, [apart])
            always = replace(leaf, overlap=Overlap(leaf.overlap.other))
            yield (leaf.id, "always"), edits.with_leaves(graph, [always])


def _fewer_symbols(graph: Graph) -> Iterator[Edit]:
    symbols = dict.fromkeys(sizes.symbolic_axes(graph).values())
    for lengths in symbols if len(symbols) > 1 else ():
        yield ("fixed", lengths), _with_lengths(graph, lengths, (lengths[0],) * len(lengths))


def _shorter_axes(graph: Graph) -> Iterator[Edit]:
    for lengths in dict.fromkeys(sizes.symbolic_axes(graph).values()):
        order = sorted(set(lengths))
        for least, step in ((2, 1), (3, 1), (3, 2), (4, 1), (5, 3)):
            shorter = tuple(least + step * order.index(length) for length in lengths)
            if sum(shorter) < sum(lengths):
                yield ("shorter", shorter), _with_lengths(graph, lengths, shorter)


def _with_lengths(graph: Graph, old: Lengths, new: Lengths) -> Graph:
    axes = [axis for axis, lengths in sizes.symbolic_axes(graph).items() if lengths == old]

    def resized(leaf: Leaf, index: int) -> Array:
        tensor = leaf.in_round(index).torch()
        for axis in (axis for name, axis in axes if name == leaf.id):
            tensor = tensor.index_select(axis, torch.arange(new[index]) % old[index])
        return Array.of(tensor)

    leaves = (
        replace(x, value=resized(x, 0), reruns=tuple(resized(x, i) for i in range(1, len(old))))
        for x in graph.inputs
    )
    return edits.with_leaves(graph, leaves)


def _simpler_sizes(graph: Graph) -> Iterator[Edit]:
    """Each argument with sizes as the number that it is at first, or without its arithmetic."""
    values = aten.run_eagerly(graph)
    for position, node in enumerate(graph.nodes):
        for name, number in sizes.with_numbers(node, values).args.items():
            given = node.args[name]
            choices = [number, *([replace(given, formula="n")] if isinstance(given, Size) else [])]
            for choice in (choice for choice in choices if choice != given):
                changed = edits.with_node(
                    graph, position, replace(node, args=node.args | {name: choice})
                )
                yield (node.results, name, choice), edits.without_dead_nodes(changed)
