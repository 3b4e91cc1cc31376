"""Edits that take a feature away from a graph, or leave less of it."""

from collections.abc import Iterator

import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf, Node, Overlap, Size, TorchConstant
from parityfuzz.cases.plan import DYNAMIC, STATE
from parityfuzz.families.graph.editing import edits, leaf_edits
from parityfuzz.families.graph.editing.edits import Edit
from parityfuzz.ops import aten, sizes
from parityfuzz.ops.sizes import Lengths
from parityfuzz.oracles.graph.features.plain import plain

_FLOAT32 = TorchConstant("float32")


def with_fewer_features(graph: Graph, index: int) -> Iterator[Graph]:
    """Without each of its features in turn. What is left starts as round `index` does."""
    for feature in reversed(graph.features):
        rest = tuple(other for other in graph.features if other != feature)
        if feature == DYNAMIC:
            fixed = plain(replace(graph, features=(DYNAMIC,)), index)
            yield edits.without_new_unused_leaves(replace(fixed, features=rest), graph)
        else:
            indices = sorted(set(graph.rounds)) if DYNAMIC in rest else [index]
            yield replace(graph, leaves=tuple(_as_found(graph, indices)), features=rest)


def _as_found(graph: Graph, indices: list[int]) -> Iterator[Leaf]:
    """The leaves with the values that these rounds start with. State becomes an input."""
    rounds = [aten.leaf_tensors(graph, index) for index in indices]
    state = aten.written_leaves(graph) if STATE in graph.features else ()
    for leaf in graph.leaves:
        given = leaf_edits.as_input(leaf) if leaf.id in state else leaf
        value, *later = (Array.of(values[leaf.id]) for values in rounds)
        reruns = tuple(later) if given.role == "input" else ()
        yield replace(given, value=value, reruns=reruns, overlap=None)


def sizes_alone(graph: Graph) -> Iterator[tuple[Graph, Graph]]:
    """Graphs that only return a size, each with its control: without options, or arithmetic."""

    def returning(size: Size) -> Graph:
        name = edits.fresh_id(graph)
        node = Node("full.default", {"size": (1,), "fill_value": size, "dtype": _FLOAT32}, (name,))
        alone = replace(graph, nodes=(*graph.nodes, node), outputs=(name,))
        return edits.without_dead_nodes(alone)

    for size in dict.fromkeys(size for node in graph.nodes for size in node.sizes()):
        length = returning(replace(size, formula="n"))
        if graph.options:
            yield length, replace(length, options={})
        if size.formula != "n":
            yield returning(size), length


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
