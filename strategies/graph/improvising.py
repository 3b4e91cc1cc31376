"""Calls of an ATen op that has no recipe. Its schema proposes them, and torch decides.

Most such ops spell another one differently, so that one's recipe lends its arguments.
"""

import contextlib
import functools
import re
from typing import Any

import torch

from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import DTYPES
from parityfuzz.strategies import shapes, values
from parityfuzz.strategies.clues import Clues
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.edges.arguments import UNTOUCHED
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.trying import tried
from parityfuzz.strategies.graph.value import Value

# No model calls these by name, and they trust their callers to get every size right.
_INNER = re.compile(r"backward|cudnn|miopen|mkldnn|_forward_only|^_embedding_bag|packed|_$")
_TRIES = 40
_SMALL = values.Domain(0, 3, finite=True)


@functools.cache
def can_improvise(name: str) -> bool:
    is_op = name in _aten_names() and name not in RECIPES and not _INNER.search(name)
    return is_op and bool(_overloads(name))


def improvise(g: Builder, name: str) -> None:
    """Adds one call, unless no try makes sense."""
    for attempt in range(_TRIES):
        if not attempt % 8:
            lent, g.focus = _lent(g, name) if g.draw.chance(0.8) else {}, None
        op = g.draw.choice(_overloads(name))
        with contextlib.suppress(UnfitError):
            arguments = _arguments(g, op, lent)
            if tried(functools.partial(_call, op, arguments)):
                g.focus = g.call(op, **arguments)
                return


def _call(op: str, arguments: dict[str, Any]) -> aten.Results:
    def tensors(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(tensors, item))
        return item.rounds[0] if isinstance(item, Value) else item

    return aten.call(op, {key: tensors(item) for key, item in arguments.items()})


def _lent(g: Builder, name: str) -> dict[str, Any]:
    """The arguments of a call of the op whose name is most like it."""
    if not (kin := _kin(name)):
        return {}
    with contextlib.suppress(UnfitError), g.aside(1) as (nodes, read):
        g.apply(g.draw.choice(kin))
        operands = {value.id: value for value in read}
        if nodes and operands.keys() >= {*nodes[0].needs()}:
            return {key: aten.from_argument(one, operands) for key, one in nodes[0].args.items()}
    return {}


def _arguments(g: Builder, op: str, lent: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for place, (key, kind) in enumerate(aten.parameter_types(op).items()):
        first = next((one for one in arguments.values() if isinstance(one, Value)), None)
        if key in lent or (lent and not place):  # `input` in one may be `self` in another
            arguments[key] = lent.get(key, next(iter(lent.values())))
        elif key not in aten.defaults(op) or (key not in UNTOUCHED and g.draw.chance(0.4)):
            is_none = kind.startswith("Optional") and (key in UNTOUCHED or g.draw.chance(0.3))
            arguments[key] = None if is_none else _drawn(g, key, kind, first)
    return arguments


def _drawn(g: Builder, key: str, kind: str, first: Value | None) -> Any:
    draw = g.draw
    if "List[int]" in kind and first and draw.chance(0.3):  # a size, such as that of its result
        return [side * draw.choice((1, 2)) for side in first.shape[draw.choice((0, 2, -2)) :]]
    if "List" in kind:
        items: list[Any] = []
        for _ in range(draw.choice((1, 2, 2, first.rank if first else 3))):
            first = items[0] if items and isinstance(items[0], Value) else first
            items.append(_drawn(g, key, kind.replace("List", ""), first))
        return items
    if "Tensor" in kind:
        return _tensor(g, first)
    if "bool" in kind:
        return key not in UNTOUCHED and draw.chance(0.5)
    if "int" in kind:
        return draw.choice((0, 1, 1, 2, 2, 3, 4, -1, 127, 255, -128)[: 8 + 3 * ("quant" in key)])
    if "float" in kind or "number" in kind:
        return 0.0 if key in UNTOUCHED else draw.choice((1.0, 2.0, 0.5, 0.1))
    if "ScalarType" in kind:
        return getattr(torch, g.dtype(DTYPES))
    raise UnfitError


def _tensor(g: Builder, first: Value | None) -> Value:
    """Floats, or small integers, which may serve as indices and have repeats."""
    draw = g.draw
    shape = tuple(shapes.draw_side(draw, 6) for _ in range(draw.choice((1, 1, 2, 2, 3, 4))))
    if first:
        shape = draw.choice((first.shape, first.shape, first.shape[1:2], first.shape[::-1], shape))
    if draw.chance(0.35):
        return g.leaf(shape, draw.choice(("int64", "int64", "int32")), _SMALL, const=0.2)
    return g.leaf(shape, g.dtype(DTYPES), values.within(100), const=0.2)


@functools.cache
def _aten_names() -> frozenset[str]:
    names = torch._C._dispatch_get_all_op_names()
    return frozenset(re.findall(r"(?m)^aten::(\w+)", "\n".join(names)))


@functools.cache
def _overloads(name: str) -> list[str]:
    return [op for op in aten.overloads(name) if not aten.resolve(op)._schema.is_mutable]


@functools.cache
def _kin(name: str) -> list[str]:
    plain = (one.name for one in RECIPES.values() if one.is_op and one.flavour != "writes")
    scores = Clues({name: 1.0}).scores(plain)
    return [op for op, score in scores.items() if score >= 0.8 * max(scores.values())]
