"""Edits of a graph's inputs and consts: of one, or of all that must agree with it."""

import math
from collections.abc import Callable, Collection

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Graph, Layout, Leaf
from parityfuzz.ops.dtypes import COMPLEX, FLOATS, INTEGERS
from parityfuzz.ops.table import record
from parityfuzz.strategies import shapes
from parityfuzz.strategies.graph.edges.subject import Subject
from parityfuzz.strategies.graph.seeds.resizing import SIZES
from parityfuzz.strategies.graph.variants import cast_to

Change = Callable[[torch.Tensor], torch.Tensor]

_LONG_SIDES = (17, 33, 70, 130)
_MOST_ELEMENTS = 4096
_CHANNELS_LAST = {4: Layout((0, 2, 3, 1)), 5: Layout((0, 2, 3, 4, 1))}


def _leaf(s: Subject) -> Leaf | None:
    """Mostly an operand of a wanted op."""
    read = set(s.node().operands())
    near = [leaf for leaf in s.graph.leaves if leaf.id in read] or s.graph.leaves
    return s.draw.choice(near) if near else None


def _with_leaves(graph: Graph, edited: Collection[Leaf]) -> Graph | None:
    new = {leaf.id: leaf for leaf in edited}
    if any(leaf.value.size > _MOST_ELEMENTS for leaf in edited):
        return None
    leaves = tuple(new.get(leaf.id, leaf) for leaf in graph.leaves)
    return None if leaves == graph.leaves else replace(graph, leaves=leaves)


def _changed(leaf: Leaf, change: Change) -> Leaf:
    value, *reruns = (Array.of(change(one.torch())) for one in (leaf.value, *leaf.reruns))
    return replace(
        leaf,
        value=value,
        reruns=tuple(reruns),
        role="buffer" if leaf.role == "parameter" and value.dtype not in FLOATS else leaf.role,
        layout=leaf.layout if len(value.shape) == len(leaf.value.shape) else Layout(),
    )


def other_side(s: Subject) -> Graph | None:
    """An axis is empty, or has one element, or is longer."""
    leaf, draw = _leaf(s), s.draw
    if not leaf or not leaf.value.shape or not leaf.value.size:
        return None
    axis = draw.integer(-len(leaf.value.shape), -1)
    old = leaf.value.shape[axis]
    told = [int(n) + draw.integer(0, 1) for n in s.edges.numbers if 2 < n <= _LONG_SIDES[-1]]
    new = draw.choice((0, 0, 1, 1, 1, 2, old + 1, 2 * old, draw.choice((*_LONG_SIDES, *told))))
    if old == 1 or draw.chance(0.4):  # so it may broadcast
        return _with_leaves(s.graph, [_changed(leaf, lambda x: _resized(x, axis, new))])

    def everywhere(x: torch.Tensor) -> torch.Tensor:
        if new and x.dtype == torch.int64 and ((x >= new) & (x < old)).any():  # it may be an index
            x = x.clamp(-new, new - 1)
        for dim, side in enumerate(x.shape):
            x = _resized(x, dim, new) if side == old else x
        return x

    def size(argument: Argument) -> Argument:
        if isinstance(argument, tuple):
            return tuple(new if atom == old else atom for atom in argument)
        return new if argument == old else argument

    if any(one.value.shape.count(old) > 2 for one in s.graph.leaves) and new > 2 * old:
        return None
    nodes = (
        replace(node, args={k: size(v) if k in SIZES else v for k, v in node.args.items()})
        for node in s.graph.nodes
    )
    graph = replace(s.graph, nodes=tuple(nodes))
    return _with_leaves(graph, [_changed(one, everywhere) for one in graph.leaves])


def _resized(x: torch.Tensor, dim: int, side: int) -> torch.Tensor:
    """A longer axis repeats its elements, and floats shrink a little each time."""
    places, old = torch.arange(side), x.shape[dim]
    x = x.index_select(dim, places % old).movedim(dim, -1)
    x = x * (0.97 ** (places // old)).to(x.dtype) if x.is_floating_point() else x
    return x.movedim(-1, dim)


def other_rank(s: Subject) -> Graph | None:
    """One more axis or one fewer, or none at all."""
    if not (leaf := _leaf(s)) or not leaf.value.size:
        return None
    change: Change = s.draw.choice(
        (
            lambda x: x[None],
            lambda x: _resized(x[None], 0, 2),
            lambda x: x[..., None],
            lambda x: x[0] if x.ndim else x,
            lambda x: x[0] if x.ndim else x,
            lambda x: x.flatten(),
            lambda x: x.flatten()[0],
        )
    )
    alike = [x for x in s.graph.leaves if len(x.value.shape) == len(leaf.value.shape)]
    chosen = [x for x in alike if x.value.size] if s.draw.chance(0.5) else [leaf]
    return _with_leaves(s.graph, [_changed(one, change) for one in chosen])


def other_dtype(s: Subject) -> Graph | None:
    if not (leaf := _leaf(s)) or leaf.value.dtype in COMPLEX:
        return None
    dtype, alike = s.dtype(), [x for x in s.graph.leaves if x.value.dtype == leaf.value.dtype]
    chosen = alike if s.draw.chance(0.6) else [leaf]
    return _with_leaves(s.graph, [_changed(x, lambda t: cast_to(dtype, t)) for x in chosen])


def other_values(s: Subject) -> Graph | None:
    """All alike, with ties or zeros, of one sign, or far from zero."""
    if not (leaf := _leaf(s)) or not leaf.value.size or leaf.value.dtype in COMPLEX:
        return None
    draw, dtype = s.draw, leaf.value.dtype
    level = draw.choice((0, 1, -1, 2, *(n for n in s.edges.numbers if abs(n) < 100)))
    special = draw.choice((0, math.inf, -math.inf, math.nan) if dtype in FLOATS else (0, 1, -1))
    changes: list[Change] = [
        lambda x: torch.full_like(x, level),
        lambda x: x.flatten().index_fill(0, torch.arange(0, x.numel(), 3), special).view(x.shape),
        lambda x: -1 - x.abs(),
    ]
    if dtype in FLOATS:
        scale = draw.choice((100, 1e-4))
        changes += [lambda x: (2 * x).round() / 2, lambda x: x * scale, lambda x: x.abs()]
    elif dtype in INTEGERS[:2] and all(record(node.name).kind for node in s.graph.nodes):
        # Not where it may be a count. Neither float32 nor int32 holds these.
        changes.append(lambda x: x + (2**24 + 1 if dtype == "int32" else 2**33 + 1))
    change = draw.choice(changes)
    return _with_leaves(s.graph, [_changed(leaf, lambda x: change(x.double()).to(x.dtype))])


def other_role(s: Subject) -> Graph | None:
    """A const for an input, or an input for a const."""
    if not (leaf := _leaf(s)):
        return None
    if leaf.role != "input":
        return _with_leaves(s.graph, [replace(leaf, role="input", name="")])
    return _with_leaves(s.graph, [replace(leaf, role="buffer", reruns=())])


def other_layout(s: Subject) -> Graph | None:
    """Channels last for all images, or any layout for one input."""
    images = [leaf for leaf in s.graph.inputs if len(leaf.value.shape) in _CHANNELS_LAST]
    if images and s.draw.chance(0.7):
        laid = [replace(x, layout=_CHANNELS_LAST[len(x.value.shape)]) for x in images]
        return _with_leaves(s.graph, laid)
    if not (leaf := _leaf(s)):
        return None
    layout = shapes.draw_layout(s.draw, len(leaf.value.shape))
    return _with_leaves(s.graph, [replace(leaf, layout=layout)])
