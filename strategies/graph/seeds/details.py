"""Changes of one detail of one call.

A pass that checks too little takes the changed graph for the one that it knows.
"""

import contextlib
from typing import Any

from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.ops import aten
from parityfuzz.ops.groups import GROUPS
from parityfuzz.ops.op import ELEMENTWISE
from parityfuzz.ops.table import groups_of, record
from parityfuzz.strategies.graph.attributes import axis, factor
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import ACTIVATIONS, along, then
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.seeds.replay import Call, Change, add_leaf
from parityfuzz.strategies.graph.seeds.resizing import SIZES
from parityfuzz.strategies.graph.seeds.sketch import Blank
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.graph.variants import AXES

Made = list[Value] | None

# These choose between training and inference, or say nothing of the result.
_FIXED = {
    *("train", "training", "use_input_stats", "p", "dropout_p", "momentum", "cudnn_enable"),
    *("cudnn_enabled", "non_blocking", "pin_memory", "sparse", "sparse_grad", "copy", "implicit"),
    *("scale_grad_by_freq", "padding_idx", "scales", "scales_h", "scales_w"),
}
_HARMLESS = "neg abs relu clone to add mul transpose permute reshape flip"
_AXIS_USERS = "softmax mean sum amax cat slice permute flatten cumsum pad"


def swapped_operands(g: Builder, call: Call) -> Made:
    if len(call.slots) < 2:
        return None
    (one, i), (other, j) = g.draw.shuffled(call.slots)[:2]
    if one[i].dtype != other[j].dtype or one[i] is other[j]:
        return None
    if record(call.name).kind != ELEMENTWISE and one[i].shape != other[j].shape:
        return None
    one[i], other[j] = other[j], one[i]
    return call.add_to(g)


def another_axis(g: Builder, call: Call) -> Made:
    keys = [key for key in aten.parameter_names(call.op) if key in AXES]
    if not keys or not call.operands or not call.operands[0].rank:
        return None
    key, x = g.draw.choice(keys), call.operands[0]
    old = call.arguments.get(key, aten.defaults(call.op).get(key))
    if isinstance(old, list) and len(old) == x.rank > 1:
        call.arguments[key] = g.draw.shuffled(old)
    elif isinstance(old, list):
        others = [dim for dim in range(-x.rank, 0) if dim not in old and dim + x.rank not in old]
        call.arguments[key] = [*g.draw.shuffled(others)[:1], *old[g.draw.chance(0.6) :]]
    elif type(old) is int:
        call.arguments[key] = axis(g, x)
    return None if call.arguments.get(key, old) == old else call.add_to(g)


def another_attribute(g: Builder, call: Call) -> Made:
    """A flag, a constant or a count, whether the call gives it or leaves its default."""
    settings = aten.defaults(call.op) | call.arguments
    keys = [k for k, v in settings.items() if _is_numeric(v) and k not in _FIXED | AXES | SIZES]
    if not keys or not call.operands:
        return None
    key = g.draw.choice(keys)
    old = settings[key]
    if isinstance(old, bool):
        new: Any = not old
    elif _is_an_element(call.op, key):
        near = [-old, old * 2, old + 1]
        near += [old * 1.02, old * 1.001, old + 1e-4] * call.operands[-1].floating
        new = g.draw.choice(near) if g.draw.chance(0.5) else factor(g, call.operands[-1])
    elif isinstance(old, float):  # such as an epsilon, which must stay positive
        new = g.draw.choice((old * 2, old / 2, 0.5, 1.0))
    else:
        new = list(old) if isinstance(old, list) else [old]
        at = g.draw.integer(0, len(new) - 1)
        new[at] += -1 if new[at] > 1 and g.draw.chance(0.5) else 1
        new = new if isinstance(old, list) else new[0]
    call.arguments[key] = new
    return call.add_to(g)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(type(item) is int for item in value)
    return isinstance(value, (int, float))


def _is_an_element(op: str, key: str) -> bool:
    """Whether the argument takes part in the op's arithmetic."""
    kind = aten.parameter_types(op)[key]
    return "number" in kind or "Tensor" in kind


def scalar_as_tensor(g: Builder, call: Call) -> Made:
    """A pass that reads its one value may forget its rank, or that an input can change."""
    scalar: Any = call.arguments.get("other")
    operands = call.operands
    if type(scalar) not in (int, float) or not call.op.endswith(".Tensor"):
        return None
    if len(operands) != 1 or not (x := operands[0]).floating:
        return None
    shape = g.draw.choice(((), (1,), (1,) * (x.rank + 1), x.shape[-1:]))
    call.arguments["other"] = add_leaf(g, Blank(shape, x.dtype, True, 0, 0, (float(scalar),)))
    return swapped_operands(g, call) if g.draw.chance(0.5) else call.add_to(g)


def another_leaf(g: Builder, call: Call) -> Made:
    """In place of an operand: other values, an input for a const, or another way to broadcast."""
    slots = [(holder, key) for holder, key in call.slots if holder[key].floating]
    if not slots:
        return None
    holder, key = g.draw.choice(slots)
    old, widest = holder[key], max(call.operands, key=lambda operand: operand.size)
    low, high, _ = old.span if old.span.low < old.span.high else (0.5, 2.0, True)
    is_const = old.node is None and g.leaves[old.id].role != "input"
    blank = Blank(old.shape, old.dtype, is_const, low, high)
    kind = g.draw.choice(("role", "shape", "shape", "shape", "uniform", "specials"))
    if kind == "shape" and record(call.name).kind == ELEMENTWISE and widest.rank:
        across = along(widest, g.draw.integer(0, widest.rank - 1))
        shapes = (across, across, (), (1,), widest.shape, (1, *old.shape), old.shape[::-1])
        blank = replace(blank, shape=g.draw.choice(shapes))
    elif kind == "uniform":
        blank = replace(blank, is_const=True, numbers=(g.draw.choice((0.0, 1.0, 2.0, -1.0)),))
    elif kind != "specials":
        blank = replace(blank, is_const=not is_const and old.node is None)
    holder[key] = add_leaf(g, blank, specials=kind == "specials")
    return call.add_to(g)


def another_operand(g: Builder, call: Call) -> Made:
    """Another value of the graph, where a pattern expects to meet the same one again."""
    if not call.slots:
        return None
    holder, key = g.draw.choice(call.slots)
    old = holder[key]
    alike = [v for v in g.pool if v is not old and v.floating and v.shape == old.shape]
    if not alike or not old.floating:
        return None
    holder[key] = g.draw.choice(alike)
    return call.add_to(g)


def sibling_op(g: Builder, call: Call) -> Made:
    """One that takes the same arguments, such as `sum` for `mean`."""
    names = [name for group in groups_of(call.name) for name in GROUPS.get(group, ())]
    if not (names := [name for name in names if name != call.name and name in RECIPES]):
        return None
    name, overload = g.draw.choice(names), call.op.partition(".")[2]
    for op in aten.overloads(name, overload):
        with contextlib.suppress(BadInputError):
            if call.arguments.keys() <= set(aten.parameter_names(op)):
                return Call(op, call.arguments).add_to(g)
    return None


def redrawn(g: Builder, call: Call) -> Made:
    """The op's own recipe knows its other overloads and attributes."""
    if not call.operands:
        return None
    x = call.operands[0]
    y = then(g, x, ACTIVATIONS if call.name in ACTIVATIONS.split() else call.name)
    return None if y is x else [y]


def another_form(g: Builder, call: Call) -> Made:
    """One of its `Variants`, such as an argument that is left out."""
    g.varied = call.name
    return call.add_to(g)


def left_out(g: Builder, call: Call) -> Made:
    computed = [x for x in call.operands if x.node]
    return computed[:1] if record(call.name).kind == ELEMENTWISE else None


def op_between(g: Builder, call: Call) -> Made:
    results = call.add_to(g)
    return [then(g, results[0], g.draw.choice((_HARMLESS, _AXIS_USERS))), *results[1:]]


def second_reader(g: Builder, call: Call) -> Made:
    """A fusion must not swallow a value that something else reads."""
    results = call.add_to(g)
    then(g, results[0], _HARMLESS, 0.5).shown = True
    return results


def twice(g: Builder, call: Call) -> Made:
    """A twin that differs in one attribute, which a search for common terms must keep apart."""
    results = Call(call.op, dict(call.arguments)).add_to(g)
    change = g.draw.choice((another_attribute, another_axis, swapped_operands))
    (change(g, call) or call.add_to(g))[0].shown = True
    return results


DETAILS: dict[Change, float] = {
    swapped_operands: 4,
    another_axis: 4,
    another_attribute: 4,
    another_leaf: 3,
    sibling_op: 2,
    scalar_as_tensor: 2,
    another_form: 2,
    redrawn: 1.5,
    second_reader: 1,
    another_operand: 1,
    op_between: 0.7,
    left_out: 0.4,
    twice: 0.3,
}
