"""Edits of the leaves' shapes.

There are no shape rules here. An edit changes some axes together, mends the arguments that may
spell their size, and keeps the first guess that torch accepts.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from parityfuzz.cases.graph import Argument, Graph, Layout, Leaf, Node, Ref
from parityfuzz.families.graph.editing.edits import Edit, with_leaves, with_node
from parityfuzz.families.graph.editing.leaf_edits import mapped, ramp
from parityfuzz.families.graph.editing.soundness import output_types
from parityfuzz.ops import aten, grids
from parityfuzz.ops.facts import AXIS_ARGUMENTS, lacks_batch_axis
from parityfuzz.ops.table import record

Axis = tuple[str, int]  # a leaf and one of its dims
Sizes = Mapping[Axis, int]
Focus = Sequence[tuple[int, int]]  # for each axis of the wrong output: its size, and where to look

_SIZE_LISTS = ("size", "shape", "sizes", "normalized_shape", "repeats", "output_size")
_GROUPS = ("groups", "num_groups", "group")
_BOUNDARIES = (9, 17, 33, 65, 129, 257, 1025, 4097)
_PAIRS = 12


def operand_ranks(graph: Graph) -> list[int]:
    values = aten.run_eagerly(graph)
    return [next((values[name].ndim for name in node.operands()), 0) for node in graph.nodes]


def axes_of(graph: Graph) -> dict[Axis, int]:
    """Those of a fixed length."""
    return {
        (x.id, dim): size
        for x in graph.leaves
        for dim, size in enumerate(x.value.shape)
        if all(later.shape[dim] == size for later in x.reruns)
    }


def resized(graph: Graph, sizes: Sizes, focus: Focus = (), from_end: bool = False) -> Graph:
    def resize(leaf: Leaf, tensor: Tensor) -> Tensor:
        for dim, old in enumerate(leaf.value.shape):
            new = sizes.get((leaf.id, dim), old)
            if new > old:
                shape = (*tensor.shape[:dim], new - old, *tensor.shape[dim + 1 :])
                tensor = torch.cat([tensor, ramp(shape, tensor.dtype, old + 1)], dim)
            elif new < old:
                back = dim - tensor.ndim
                size, place = focus[back] if -back <= len(focus) else (0, 0)
                start = min(place, old - new) if size == old else 0
                tensor = tensor.narrow(dim, old - new if from_end else start, new)
        return tensor

    touched = {name for name, _ in sizes}
    leaves = (leaf for leaf in graph.leaves if leaf.id in touched)
    return with_leaves(graph, (mapped(x, lambda t, x=x: resize(x, t)) for x in leaves))  # type: ignore[misc]


def _first_accepted(graphs: Iterable[Graph]) -> Graph | None:
    return next((graph for graph in graphs if output_types(graph) is not None), None)


def _mended(graph: Graph, changes: Mapping[int, int]) -> Iterator[Graph]:
    """Guesses at the arguments and indices that fit sizes which went from key to value."""
    yield graph
    respelled = replace(graph, nodes=tuple(_respelled(node, changes) for node in graph.nodes))
    if respelled != graph:
        yield respelled
    limit = max(min(changes.values()), 1)
    indices = [leaf for leaf in graph.leaves if leaf.value.dtype in ("int64", "int32")]
    if indices and len(indices) < len(graph.leaves):
        yield with_leaves(respelled, (mapped(leaf, lambda x: x.fmod(limit)) for leaf in indices))
    for position, node in enumerate(graph.nodes[:4]):
        for arg_name in node.args.keys() & {"size", "shape", "sizes"}:
            sizes = node.args[arg_name]
            for slot in range(len(sizes)) if isinstance(sizes, tuple) and -1 not in sizes else ():
                free = (*sizes[:slot], -1, *sizes[slot + 1 :])  # type: ignore[index]
                yield with_node(graph, position, replace(node, args=node.args | {arg_name: free}))


def _respelled(node: Node, changes: Mapping[int, int]) -> Node:
    def respell(value: Argument) -> Argument:
        items = value if isinstance(value, tuple) else (value,)
        new = tuple(changes.get(item, item) if type(item) is int else item for item in items)
        return new if isinstance(value, tuple) else new[0]

    if grids.has_grid(node):  # none of its numbers is a size
        return node
    args = {
        r: a if r in AXIS_ARGUMENTS or r == "other" else respell(a) for r, a in node.args.items()
    }
    return replace(node, args=args)


def _companies(graph: Graph, axis: Axis, new: int) -> Iterator[Sizes]:
    """The sets of axes that may have to change with `axis`, the likeliest first."""
    sizes, ranks = axes_of(graph), {leaf.id: len(leaf.value.shape) for leaf in graph.leaves}
    old, back = sizes[axis], axis[1] - ranks[axis[0]]
    alike = [other for other, size in sizes.items() if size == old]
    aligned = [other for other in alike if other[1] - ranks[other[0]] == back]
    strangers = [other for other in alike if other[0] != axis[0]][:_PAIRS]
    groups = [aligned, [axis], *([axis, other] for other in strangers)]
    groups += [[*aligned, other] for other in alike if other not in aligned][:_PAIRS]
    groups += [[other for other in alike if other[1] == axis[1]], alike]
    groups += [[axis, *pair] for pair in itertools.combinations(strangers[:5], 2)]
    for group in dict.fromkeys(map(frozenset, groups)):
        yield dict.fromkeys(group, new)
    for other, size in itertools.islice(sizes.items(), 2 * _PAIRS):
        if old and size > old and size % old == 0 and other[0] != axis[0]:
            yield {axis: new, other: size // old * new}


def with_size(graph: Graph, axis: Axis, new: int, focus: Focus = ()) -> tuple[Graph, ...]:
    """The graph with one axis changed: keeping the elements in focus, then the last ones."""
    changes = {axes_of(graph)[axis]: new}
    for sizes in _companies(graph, axis, new):
        if first := _first_accepted(_mended(resized(graph, sizes, focus), changes)):
            last = _first_accepted(_mended(resized(graph, sizes, from_end=True), changes))
            return (first, last) if last and last != first else (first,)
    return ()


def smaller_shapes(graph: Graph, focus: Focus = (), values_matter: bool = True) -> Iterator[Edit]:
    sizes = axes_of(graph)
    for cap in (1, 2, 3):
        over = {axis: cap for axis, size in sizes.items() if size > cap}
        changes = {sizes[axis]: cap for axis in over}
        if len(over) > 1 and (
            all_ := _first_accepted(_mended(resized(graph, over, focus), changes))
        ):
            yield ("all axes", cap), all_
    yield from _fewer_groups(graph)
    for axis, old in sorted(sizes.items(), key=lambda item: -item[1]):
        targets = [1, 2, 3, 4, *_BOUNDARIES, old // 2, old - 1] if old else [2, 1]
        targets = [
            size
            for size in targets
            if size <= 4 or size in _BOUNDARIES or size != old - 1 or old < 9
        ]
        for new in sorted({size for size in targets if size > 0 and (size < old or not old)}):
            variants = with_size(graph, axis, new, focus)
            for variant in variants[: 2 if values_matter and new >= old // 2 else 1]:
                changed = tuple(a for a, size in axes_of(variant).items() if size != sizes[a])
                yield (changed, new, variant is variants[0]), variant


def _fewer_groups(graph: Graph) -> Iterator[Edit]:
    sizes = axes_of(graph)
    for position, node in enumerate(graph.nodes):
        for arg_name in node.args.keys() & _GROUPS:
            old = node.args[arg_name]
            for new in (1, 2) if isinstance(old, int) else ():
                main, *others = node.operands()
                axes = [(main, 1), *((name, 0) for name in others)]
                if isinstance(old, int) and new < old and all(axis in sizes for axis in axes):
                    fewer = resized(graph, {axis: sizes[axis] // old * new for axis in axes})
                    changed = replace(node, args=node.args | {arg_name: new})
                    yield (node.results, arg_name, new), with_node(fewer, position, changed)


def refitted(graph: Graph, like: Graph, node: Node) -> Graph | None:
    """With the spatial axes of `node`'s operand resized to give the output shapes of `like`."""
    wanted, sizes, name = output_types(like), axes_of(graph), next(node.operands())
    spatial = [axis for axis in sizes if axis[0] == name and axis[1] >= 2]
    for axis in spatial if wanted else ():
        for size in (sizes[axis], *range(1, 13)):
            found = output_types(trial := resized(graph, {axis: size}))
            if found and wanted and found[0][1][axis[1] :][:1] == wanted[0][1][axis[1] :][:1]:
                graph = trial
                break
    return graph if spatial and output_types(graph) == wanted else None


def _odd_ranks(graph: Graph) -> list[str]:
    """Scalars, and images without a batch axis: back ends have bugs of their own for both."""
    ranks = {leaf.id: len(leaf.value.shape) for leaf in graph.leaves}
    firsts = ((node, next(node.operands(), "")) for node in graph.nodes)
    unbatched = {x for node, x in firsts if x in ranks and lacks_batch_axis(node, ranks[x])}
    return [name for name, rank in ranks.items() if not rank or name in unbatched]


def ordinary_ranks(graph: Graph) -> Iterator[Edit]:
    odd = _odd_ranks(graph)
    for names in dict.fromkeys([tuple(odd), *((name,) for name in odd[:4])] if odd else []):
        leaves = (replace(leaf, layout=Layout()) for leaf in graph.leaves if leaf.id in names)
        yield names, with_leaves(graph, (mapped(leaf, lambda x: x[None]) for leaf in leaves))


def lower_ranks(graph: Graph, largest: int = 1) -> Iterator[Edit]:
    """Each axis of at most `largest` elements removed, short of an odd rank."""
    sizes, ranks = axes_of(graph), {leaf.id: len(leaf.value.shape) for leaf in graph.leaves}
    for (name, dim), size in sizes.items():
        if not 0 < size <= largest:
            continue
        back = dim - ranks[name]
        aligned = {a[0]: a[1] for a, s in sizes.items() if a[1] - ranks[a[0]] == back and s <= size}
        leading = {a[0]: a[1] for a, s in sizes.items() if a[1] == dim and s == size}
        for dims in (aligned, leading, {name: dim}):
            if 0 in (sizes[axis] for axis in dims.items()):
                continue
            leaves = [_without_axis(x, dims[x.id]) for x in graph.leaves if x.id in dims]
            squeezed = with_leaves(graph, leaves)
            if len(_odd_ranks(squeezed)) > len(_odd_ranks(graph)):
                continue
            guesses = _with_axis_arguments(squeezed, graph, dim, -1)
            if lower := _first_accepted(guesses):
                yield (tuple(dims.items()), ranks[name]), lower
                break


def higher_ranks(graph: Graph) -> Iterator[Graph]:
    """With one more axis in the leaves of the highest rank: in front, then second."""
    rank = max((len(leaf.value.shape) for leaf in graph.leaves), default=0)
    for dim in (0, 1)[: rank + 1]:
        leaves = [
            replace(mapped(leaf, lambda x, dim=dim: x.unsqueeze(dim)), layout=Layout())  # type: ignore[misc]
            for leaf in graph.leaves
            if len(leaf.value.shape) == rank
        ]
        if higher := _first_accepted(
            _with_axis_arguments(with_leaves(graph, leaves), graph, dim, 1)
        ):
            yield higher


def _without_axis(leaf: Leaf, dim: int) -> Leaf:
    order = tuple(axis - (axis > dim) for axis in leaf.layout.order if axis != dim)
    layout = Layout(() if list(order) == sorted(order) else order, leaf.layout.offset)
    return replace(mapped(leaf, lambda x: x.select(dim, 0)), layout=layout)


def _with_axis_arguments(graph: Graph, before: Graph, dim: int, change: int) -> Iterator[Graph]:
    """Guesses at the nodes after an axis was removed (-1) or added (1) at `dim`."""
    ranks = operand_ranks(before)
    moved = [
        node if node.branches else _moved_axes(node, rank, dim, change)
        for node, rank in zip(graph.nodes, ranks, strict=True)
    ]
    for count in dict.fromkeys((len(moved), 1, 0)):
        yield replace(graph, nodes=(*moved[:count], *graph.nodes[count:]))


def _moved_axes(node: Node, rank: int, dim: int, change: int) -> Node:
    def moved(axis: int) -> int:
        span = max(rank + record(node.name).adds_axis, 1)
        place = axis % span
        place += change if place > dim or (place == dim and change > 0) else 0
        return place if axis >= 0 else min(place - span - change, -1)

    args = dict(node.args)
    for arg_name, value in node.args.items():
        if arg_name in AXIS_ARGUMENTS and type(value) is int:
            args[arg_name] = moved(value)
        elif not isinstance(value, tuple) or any(isinstance(item, Ref) for item in value):
            continue
        elif arg_name in AXIS_ARGUMENTS and node.name != "tile":
            axes = [
                a for a in value if isinstance(a, int) and (change > 0 or a % max(rank, 1) != dim)
            ]
            axes = [moved(axis) for axis in axes]
            if change > 0 and node.name.startswith("permute"):
                axes.insert(dim, dim)
            args[arg_name] = tuple(axes)
        elif arg_name == "pad" and change < 0:
            slot = 2 * (rank - 1 - dim)
            args[arg_name] = value[:slot] + value[slot + 2 :]
        elif (
            arg_name in _SIZE_LISTS
            and change < 0
            and "reshape" not in node.name
            and node.name != "view"
        ):
            slot = len(value) - rank + dim
            args[arg_name] = value[:slot] + value[slot + 1 :] if slot >= 0 else value
    return replace(node, args=args)
