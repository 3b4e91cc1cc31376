"""Variants of a reduced graph that differ from it in one respect, for `trigger`'s experiments."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Argument, Graph, Leaf, Node, Ref, TorchConstant
from parityfuzz.families.graph.editing import attribute_edits, edits, leaf_edits, shape_edits
from parityfuzz.families.graph.editing.attribute_edits import schema_type, with_argument
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import kin_of
from parityfuzz.ops.op import ELEMENTWISE, MOVEMENT, REDUCTION
from parityfuzz.ops.table import computed_by, record

_STAND_INS: dict[str, tuple[tuple[str, dict[str, Argument]], ...]] = {
    ELEMENTWISE: (
        ("mul.Tensor", {"other": 3}),
        ("neg.default", {}),
        ("add.Tensor", {"other": 1}),
        ("sin.default", {}),
    ),
    REDUCTION: (
        ("sum.dim_IntList", {"dim": (-1,)}),
        ("amax.default", {"dim": (0,)}),
        ("prod.dim_int", {"dim": -1}),
    ),
    MOVEMENT: (("unsqueeze.default", {"dim": 0}), ("flip.default", {"dims": (-1,)})),
}
_OTHER_WORDS = {
    "approximate": ("none", "tanh"),
    "rounding_mode": ("floor", "trunc"),
    "mode": ("constant", "reflect", "replicate"),
    "reduce": ("sum", "amax", "prod"),
}


def as_op(node: Node, name: str) -> Node | None:
    """The call of another op with the same arguments, as far as it has them."""
    for packet in (name, f"_{name}"):
        overloads = getattr(torch.ops.aten, packet, None)
        preferred = node.op.partition(".")[2]
        for overload in sorted(overloads.overloads(), key=preferred.__ne__) if overloads else ():
            schema = getattr(overloads, overload)._schema.arguments
            names = {argument.name for argument in schema}
            required = {argument.name for argument in schema if not argument.has_default_value()}
            given = {r for r in node.args if not attribute_edits.does_nothing(node, r)}
            if required <= node.args.keys() and given <= names:
                args = {
                    arg_name: value for arg_name, value in node.args.items() if arg_name in names
                }
                return replace(node, op=f"{packet}.{overload}", args=args)
    return None


def stand_ins(node: Node, kind: str) -> Iterator[Node]:
    """Plain ops of one kind, on the node's first operand."""
    for operand in list(node.operands())[:1]:
        for op, args in _STAND_INS[kind]:
            if op.partition(".")[0] != computed_by(node):
                yield Node(op, {"self": Ref(operand), **args}, node.results[:1])


def with_other_node(graph: Graph, position: int, node: Node) -> Graph:
    gone = set(graph.nodes[position].results) - set(node.results)
    outputs = tuple(node.results[0] if name in gone else name for name in graph.outputs)
    return replace(edits.with_node(graph, position, node), outputs=outputs)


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


# Oddities that reducing brings about, each with the edit that undoes it.
MADE_ORDINARY: dict[str, Callable[[Graph], Graph]] = {
    "outputs: an input": _with_consumers,
    "outputs: a const": _with_consumers,
    "leaves: unused": _with_every_leaf_used,
    "leaves: no input": _with_an_input,
}


FAR = 3000.7  # from zero, for a variance of about 1


def is_lone_variance(graph: Graph) -> bool:
    return len(graph.nodes) == 1 and record(graph.nodes[0].name).takes_variance


def spread_around(graph: Graph, centre: float) -> Graph:
    """With the first operand's elements on either side of `centre`, like a chessboard."""

    def spread(x: torch.Tensor) -> torch.Tensor:
        squares = torch.from_numpy(np.asarray(np.indices(x.shape).sum(0) % 2))
        lengths = torch.linspace(1.1, 1.7, x.numel()).reshape(x.shape)
        return (centre + (2 * squares - 1) * lengths).to(x.dtype)

    first = next(graph.nodes[0].operands())
    leaves = (leaf_edits.mapped(leaf, spread) for leaf in graph.leaves if leaf.id == first)
    return edits.with_leaves(graph, leaves)


def other_axes(graph: Graph, position: int, arg_name: str) -> Iterator[Graph]:
    node = graph.nodes[position]
    value = node.args.get(arg_name, aten.defaults(node.op).get(arg_name))
    rank = shape_edits.operand_ranks(graph)[position]
    listed = "List" in schema_type(node, arg_name)
    axes = [
        a for a in (value if isinstance(value, (tuple, list)) else [value]) if isinstance(a, int)
    ]
    choices = [[axis] for axis in dict.fromkeys((rank - 1, 0, rank - 2, 1)) if 0 <= axis < rank]
    if listed and rank > 1:
        choices += [[0, rank - 1], [0, 1], [rank - 2, rank - 1]]
    if arg_name not in ("dim", "dims"):
        choices = []  # one of a pair, which cannot move alone without becoming another op
    if any(axis < 0 for axis in axes):
        choices.insert(0, [axis % max(rank, 1) for axis in axes])
    for choice in choices:
        moved = with_argument(graph, position, arg_name, tuple(choice) if listed else choice[0])
        yield _without_unit_axes(moved)


def _without_unit_axes(graph: Graph) -> Graph:
    """Along an axis of one element most ops do nothing, and so cannot do it wrongly."""
    sizes = shape_edits.axes_of(graph)
    if len(graph.leaves) > 1 or math.prod(max(size, 2) for size in sizes.values()) > 512:
        return graph
    return shape_edits.resized(graph, {axis: 2 for axis, size in sizes.items() if size == 1})


def other_values(graph: Graph, position: int, arg_name: str) -> Iterator[Graph]:
    """For an attribute that is set: values of other classes."""
    value = graph.nodes[position].args[arg_name]
    choices: list[Argument] = []
    if arg_name == "groups" and isinstance(value, int):
        return _other_groupings(graph, graph.nodes[position], value)
    if isinstance(value, str):
        choices = [word for word in _OTHER_WORDS.get(arg_name, ()) if word != value]
    elif arg_name.endswith("_mode"):
        choices = [0, 1, 2]
    elif isinstance(value, TorchConstant):
        choices = [TorchConstant(name) for name in kin_of(value.name) or ("int32",)]
    elif isinstance(value, tuple) and value and all(type(item) is int for item in value):
        numbers = [abs(item) for item in value if isinstance(item, int)]
        choices = [tuple(numbers), (max(numbers),) * len(numbers)]
    elif isinstance(value, (int, float)) and not isinstance(value, bool):
        is_count = "int" in schema_type(graph.nodes[position], arg_name).lower()
        choices = [abs(value), 2, 1] if is_count else [3.0, 3, 0.75]
    return (with_argument(graph, position, arg_name, choice) for choice in choices)


def _other_groupings(graph: Graph, node: Node, groups: int) -> Iterator[Graph]:
    """A grouped convolution with one or several filters, and channels, in each group."""
    sizes = shape_edits.axes_of(graph)
    weight = node.args.get("weight")
    if not isinstance(weight, Ref):
        return
    for dim in (0, 1):
        axis, one = (weight.id, dim), (groups, 1)[dim]
        if axis in sizes:
            yield from shape_edits.with_size(graph, axis, one * (2 if sizes[axis] == one else 1))[
                :1
            ]


def set_attribute(graph: Graph, position: int, arg_name: str) -> Iterator[Graph]:
    """For an attribute at its default: other values."""
    node = graph.nodes[position]
    kind = schema_type(node, arg_name).removeprefix("Optional[").removesuffix("]")
    default = node.args.get(arg_name, aten.defaults(node.op).get(arg_name))
    choices: Iterable[Argument] = ()
    if kind == "bool" and arg_name not in (
        "pin_memory",
        "non_blocking",
        "training",
        "train",
        "sparse",
    ):
        choices = [not default]
    elif kind == "str":
        choices = [word for word in _OTHER_WORDS.get(arg_name, ()) if word != default]
    elif kind in ("float", "number") and arg_name not in ("dropout_p", "p", "momentum"):
        choices = [0.75, 3]
    return (with_argument(graph, position, arg_name, choice) for choice in choices)


def closed_clamp(graph: Graph, position: int) -> dict[str, Graph]:
    """The clamp with its open bound far away, by the name of that bound."""
    node = graph.nodes[position]
    bounds = {"min": -100, "max": 100}
    if any(isinstance(node.args.get(arg_name), Ref) for arg_name in bounds):
        return {}
    return {
        arg_name: edits.with_node(
            graph, position, Node("clamp.default", node.args | {arg_name: far}, node.results)
        )
        for arg_name, far in bounds.items()
        if node.args.get(arg_name) is None
    }


def _other_dtypes(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    dtypes = sorted({leaf.value.dtype for leaf in graph.leaves})
    for old in dtypes:
        yield from (leaf_edits.cast(graph, old, new) for new in kin_of(old))
    whole = all(leaf.value.torch().double().frac().eq(0).all() for leaf in graph.leaves)
    if dtypes == ["float32"] and whole:
        yield leaf_edits.cast(graph, "float32", "int32")


def _other_ranks(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    if "rank: at least 3" in facts:
        yield from (lower for _, lower in shape_edits.lower_ranks(graph, largest=3))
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
    is_product = not facts.isdisjoint(("op: matmul", "op: convolution", "op: linear", "op: cat"))
    if "shape: operands differ" in facts and not is_product:
        shape = torch.broadcast_shapes(*(leaf.value.shape for leaf in graph.leaves))
        plain = (leaf for leaf in graph.leaves if not leaf.layout.order)
        expanded = (leaf_edits.mapped(leaf, lambda x: x.expand(shape)) for leaf in plain)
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
    # Where an op has a threshold, the sign of a value means nothing without the threshold's.
    thresholds = any(fact.startswith((".min", ".max", ".threshold")) for fact in facts)
    if "values: negative" in facts and not thresholds:
        yield changed(torch.abs)
        yield changed(
            lambda x: x - x.nan_to_num(0, 0, 0).min().clamp(max=1) + 1 if x.numel() else x
        )
    if "values: past 16" in facts and not thresholds and "values: not finite" not in facts:
        yield changed(lambda x: torch.where(x.double().abs() > 16, x.fmod(13), x))
    if "values: zero" in facts:
        yield changed(lambda x: x.masked_fill(x == 0, 0.25) if x.is_floating_point() else x)
        yield changed(lambda x: x.masked_fill(x == 0, -3) if x.is_floating_point() else x)


def _other_roles(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    for role in ("parameter", "buffer") if graph.consts else ():
        yield edits.with_leaves(graph, (replace(leaf, role=role) for leaf in graph.consts))


def _fewer_operands(graph: Graph, facts: frozenset[str]) -> Iterator[Graph]:
    for position, node in enumerate(graph.nodes):
        if "tensors" in node.args and "size: empty" not in facts:
            yield from (shorter for _, shorter in attribute_edits.shorter_lists(graph, position))


BY_TOPIC: dict[str, Callable[[Graph, frozenset[str]], Iterable[Graph]]] = {
    "dtype": _other_dtypes,
    "operands": _fewer_operands,
    "rank": _other_ranks,
    "role": _other_roles,
    "shape": _other_shapes,
    "size": _other_sizes,
    "values": _other_values,
}
