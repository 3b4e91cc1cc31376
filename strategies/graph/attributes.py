"""Attributes that many ops share."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import torch

from parityfuzz.ops.dtypes import COMPLEX, DTYPES, FLOATS, FULL_FLOATS, INTEGERS, RANGES
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.themes import LONG_AXIS
from parityfuzz.strategies.graph.value import Value

T = TypeVar("T")

_FLOAT_SCALARS = (2.0, 0.5, -1.5, 3, 0.1, -2, 1, 1.0, 0, 0.0, -1, -0.25, 6.0, 7, 2.5, 1 / 3)
# Close enough to 0 or 1 for a careless optimiser to take them as such, or far from both.
_RARE_SCALARS = (1e-9, 1e-5, 1e-12, -1e-7, 1.000005, 0.99999, 255, 1000.0, -1e4)
_INTEGER_SCALARS = (2, 3, 1, 0, 5, 7, -1, -2, -3)


def scalar(g: Builder, x: Value) -> float:
    """A scalar that the dtype of `x` holds, spelled as an int or as a float."""
    if x.dtype == "bool":
        return g.draw.chance(0.5)
    if x.dtype in INTEGERS:
        return g.draw.choice(_INTEGER_SCALARS[:6] if x.dtype == "uint8" else _INTEGER_SCALARS)
    if (
        x.floating and "non_finite" in g.flavours and g.draw.chance(0.5)
    ):  # where algebra's identities break
        return g.draw.choice((0, 0.0, -math.inf, math.inf, -0.0))
    rare = x.dtype in FULL_FLOATS and g.draw.chance(0.25)
    return g.draw.choice(_RARE_SCALARS if rare else _FLOAT_SCALARS)


def factor(g: Builder, x: Value) -> float:
    """A finite multiplier, such as alpha."""
    return g.draw.choice(_FLOAT_SCALARS) if x.floating else scalar(g, x)


def level(g: Builder, x: Value) -> float:
    """A threshold. At times it is an element of `x`, which tells < from <=."""
    if x.size and (x.node is None or not x.floating) and g.draw.chance(0.3):
        element = x.rounds[0].flatten()[g.draw.integer(0, x.size - 1)].item()
        if math.isfinite(element):
            return element
    return scalar(g, x)


def maybe(g: Builder, attribute: str, choices: Sequence[T]) -> T | None:
    return g.draw.choice(choices) if g.sets(attribute) else None


def some(g: Builder, **choices: Sequence[Any]) -> dict[str, Any]:
    """Some of these optional attributes, each at one of its choices."""
    return {name: g.draw.choice(among) for name, among in choices.items() if g.sets(name)}


def spelled(g: Builder, position: int, length: int) -> int:
    """An axis or an index, at times counted from the end."""
    return position - length if g.draw.chance(0.4) else position


def axis(g: Builder, x: Value) -> int:
    """An axis of `x`, at times negative. It indexes `x.shape` either way."""
    rank = max(x.rank, 1)
    notable = _notable_axis(g, x)
    return spelled(g, g.draw.integer(0, rank - 1) if notable is None else notable, rank)


def _notable_axis(g: Builder, x: Value) -> int | None:
    """Often the axis that sets `x` apart, where it has one."""
    if not x.rank or not g.draw.chance(0.5):
        return None
    if not x.size:
        return x.shape.index(0)
    if (longest := max(x.shape)) > LONG_AXIS:
        return x.shape.index(longest)
    if x.rank > 4:  # a back end of four dims folds the outer ones together
        return g.draw.integer(0, x.rank - 4)
    previous = x.node.args.get("dim") if x.node else None  # two ops on one axis may be merged
    return previous % x.rank if type(previous) is int else None


def axes(g: Builder, x: Value, count: int = 0) -> list[int]:
    """Distinct axes, at times out of order."""
    rank = max(x.rank, 1)
    count = count or (g.draw.integer(2, rank) if rank > 1 and g.draw.chance(0.45) else 1)
    first = axis(g, x) % rank
    chosen = [first]
    if count > 1:
        chosen += g.draw.shuffled([dim for dim in range(rank) if dim != first])[: count - 1]
    return [spelled(g, dim, rank) for dim in (chosen if g.draw.chance(0.3) else sorted(chosen))]


def resized(shape: Sequence[int], dim: int, side: int) -> tuple[int, ...]:
    sides = list(shape)
    sides[dim] = side
    return tuple(sides)


def castable(g: Builder, x: Value, among: Sequence[str] = DTYPES) -> list[str]:
    """The dtypes to which a cast of `x` is defined and loses no range."""
    if x.dtype in COMPLEX:  # a cast would drop the imaginary part
        return []
    exotic = "exact" in g.flavours
    return [
        dtype
        for dtype in among
        if dtype in g.knobs.dtypes
        and (
            dtype in g.flavours
            or dtype == "float32"
            or (exotic and dtype in ("int64", "int32", "bool"))
        )
        and (dtype in ("bool", "float32") or x.lies_in(_CAST_DOMAINS[dtype]))
    ]


_CAST_DOMAINS = {
    dtype: values.Domain(low, high, finite=dtype not in FLOATS)
    for dtype, (low, high) in RANGES.items()
}


def result_dtype(g: Builder, x: Value, among: Sequence[str] = FLOATS) -> torch.dtype | None:
    """A value for the optional attribute `dtype` of an op that casts `x` first."""
    if not g.sets("dtype"):
        return None
    choices = castable(g, x, among)
    if choices in ([], [x.dtype]) and not (choices and g.draw.chance(0.2)):
        return None
    return torch_dtype(g.draw.choice(choices))


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype
