"""Edits of one argument of one call, by its type in torch's schema."""

import math
from collections.abc import Sequence
from typing import Any

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Atom, Graph, Leaf, Node, Ref, Size, TorchConstant
from parityfuzz.ops import aten, grids
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.renaming import fresh_ids
from parityfuzz.ops.table import record
from parityfuzz.strategies.graph.edges.subject import Subject
from parityfuzz.strategies.graph.variants import AXES

# These make a call random, write to its statistics, or say nothing of the result.
UNTOUCHED = frozenset(
    (
        *("train", "training", "use_input_stats", "dropout", "dropout_p", "momentum", "device"),
        *("layout", "pin_memory", "non_blocking", "sparse", "sparse_grad", "cudnn_enable"),
        *("cudnn_enabled", "generator"),
    )
)
_OPEN_END = 2**63 - 1
_LARGEST_COUNT = 64
_MODERATE = (0, 1, -1, 2, 3, -3, 7, 0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, -2.5, 0.3, True, False)
# Past float16, past the integers of float32, past int32, and beside 0 and 1.
_EXTREME = (70000.0, -1e9, 2**24 + 1, 2**31 + 5, 300, 1e-9, 1.00001, math.inf, -math.inf)
_FORMATS = ("contiguous_format", "channels_last", "preserve_format")
_NAMED = 3  # times as likely is an argument that the changed lines name


def edge_value(s: Subject) -> Graph | None:
    """It is left out, or None, or a value at which a translation may have to branch."""
    node, draw = s.node(), s.draw
    types, defaults = aten.parameter_types(node.op), aten.defaults(node.op)
    given = defaults | node.args
    keys = [key for key in types if key not in UNTOUCHED and _is_open(types[key], given.get(key))]
    if not keys or grids.has_grid(node):
        return None
    key = draw.weighted(keys, [_NAMED if key in s.edges.words else 1 for key in keys])
    old, kind = given.get(key), types[key]
    old = tuple(old) if isinstance(old, list) else old
    others = {name: one for name, one in node.args.items() if name != key}
    if key in defaults and key in node.args and draw.chance(0.15):
        return s.with_arguments(node, others)
    new: Argument
    if (
        kind.startswith("Optional")
        and old is not None
        and (isinstance(old, Ref) or draw.chance(0.2))
    ):
        new = None
    elif "List" in kind:
        new = _edge_list(s, node, key, kind, old if isinstance(old, tuple) else ())
    else:
        new = _edge_atom(s, node, key, kind, None if isinstance(old, tuple) else old)
    return None if repr(new) == repr(old) else s.with_arguments(node, others | {key: new})


def _is_open(kind: str, argument: object) -> bool:
    """A tensor stays, unless it may be None. So does a symbolic size."""
    atoms = argument if isinstance(argument, tuple) else (argument,)
    if any(isinstance(atom, Size) for atom in atoms):
        return False
    if kind == "Optional[Tensor]":
        return argument is not None
    return "Tensor" not in kind or isinstance(argument, (int, float))


def _edge_list(s: Subject, node: Node, key: str, kind: str, old: Sequence[Atom]) -> Argument:
    draw, items = s.draw, list(old)

    def item(was: Atom) -> Atom:
        if "float" in kind:
            return draw.choice((1.0, 0.5, 1.5, 2.0, 0.7, 2.3))
        return _edge_atom(s, node, key, kind, was)

    if not items:
        return tuple(item(None) for _ in range(draw.choice((1, 2))))
    if draw.chance(0.55):
        at = draw.integer(0, len(items) - 1)
        items[at] = item(items[at])
        return tuple(items)
    alike = [draw.choice((0, 1, 2, -1))] * len(items)
    longer = ([*items, item(None)], [1, *items], [*items, 0, 0])
    return tuple(draw.choice(([], items[:1], items[1:], items[::-1], alike, alike, *longer)))


def _edge_atom(s: Subject, node: Node, key: str, kind: str, old: Atom) -> Atom:
    draw = s.draw
    if "ScalarType" in kind:
        return TorchConstant(s.dtype())
    if "MemoryFormat" in kind:
        return TorchConstant(draw.choice(_FORMATS))
    if "bool" in kind:
        return not old
    if "str" in kind:
        return draw.choice(s.edges.words) if s.edges.words and key != "equation" else old
    if "int" in kind:
        return _edge_integer(s, node, key, old if type(old) is int else 0)
    numbers: Sequence[float] = _MODERATE
    if record(node.name).rounding is not Rounding.RANGE:  # its numbers give its length
        numbers = draw.choice((_MODERATE, _MODERATE, _EXTREME, s.edges.numbers or _MODERATE))
    return float(draw.choice(numbers)) if "float" in kind else draw.choice(numbers)


def _edge_integer(s: Subject, node: Node, key: str, old: int) -> int:
    """Beside zero, the old value, a side of the first operand, or a number in the diff."""
    draw, shapes = s.draw, [s.values[name].shape for name in node.operands()]
    shape = shapes[0] if shapes else ()
    if key in AXES:
        return draw.integer(-len(shape) - 1, len(shape))
    dim = node.args.get("dim")
    is_along = type(dim) is int and -len(shape) <= dim < len(shape)
    side = shape[dim] if is_along and type(dim) is int else draw.choice(shape or (3,))
    told = [int(n) + draw.integer(-1, 1) for n in s.edges.numbers if abs(n) < _LARGEST_COUNT]
    groups = (
        (0, 1, -1),
        (2, 3, -2, old + 1, old - 1, -old),
        (side, side - 1, side + 1, 2 * side + 1, -side, -side - 1, old - side),
        told or (0, 1),
        *[(_OPEN_END, -_OPEN_END)] * (key in ("start", "end")),
    )
    return draw.choice(draw.choice(groups))


def other_overload(s: Subject) -> Graph | None:
    """With the arguments that the two share, and new ones for any others that are no tensors."""
    node = s.node()
    if not (others := [op for op in aten.overloads(node.name) if op != node.op]):
        return None
    op, arguments = s.draw.choice(others), dict[str, Argument]()
    for key, kind in aten.parameter_types(op).items():
        if key in node.args:
            arguments[key] = node.args[key]
        elif key not in aten.defaults(op):
            if "Tensor" in kind or key in UNTOUCHED:
                return None
            atom = _edge_atom(s, node, key, kind, None)
            arguments[key] = (atom,) if "List" in kind else atom
    nodes = (replace(one, op=op, args=arguments) if one is node else one for one in s.graph.nodes)
    return replace(s.graph, nodes=tuple(nodes))


def other_pieces(s: Subject) -> Graph | None:
    """Of a list of tensors: one alone, one twice, an empty one more, or gaps in other places."""
    node, draw = s.node(), s.draw
    lists = {k: v for k, v in node.args.items() if isinstance(v, tuple) and Ref in map(type, v)}
    if not lists:
        return None
    key = draw.choice(list(lists))
    pieces = list(lists[key])
    one = draw.choice([piece for piece in pieces if isinstance(piece, Ref)])
    nothing = Array.of(s.values[one.id].new_zeros(0))
    empty = Leaf(next(fresh_ids(s.graph)), nothing, draw.choice(("input", "buffer")))
    gap = None if "Optional" in aten.parameter_types(node.op)[key] else Ref(empty.id)
    edits: list[list[Any]] = [[one], [*pieces, one], [*pieces, gap], [gap, *pieces], [gap, gap]]
    graph = s.with_arguments(node, node.args | {key: tuple(draw.choice(edits))})
    return replace(graph, leaves=(*graph.leaves, empty))


def one_operand_twice(s: Subject) -> Graph | None:
    node = s.node()
    keys = s.draw.shuffled([key for key, one in node.args.items() if isinstance(one, Ref)])
    return s.with_arguments(node, node.args | {keys[0]: node.args[keys[1]]}) if keys[1:] else None
