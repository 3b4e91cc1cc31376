"""Elementwise ops of several operands: arithmetic, comparison, logic and selection."""

import math
from typing import Any

from parityfuzz.ops.dtypes import COMPLEX, DTYPES, EXACT, FLOATS, INTEGERS, NUMBERS
from parityfuzz.strategies.graph.attributes import factor, level, maybe, scalar, some
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.value import ANYWHERE, EXTREMES, MODERATE, NONZERO, STEPS, Value
from parityfuzz.strategies.values import Domain, within

_SUMMANDS = (*NUMBERS, *COMPLEX)
_FACTORS = within(2e4)  # a product of two fits int32
_DIVISORS = (2, 3, 2.0, 0.5, -2, 1, 1.0, -1.5, 7, 0.1, -1, 8.0)


def _partner(g: Builder, x: Value, domain: Domain = MODERATE) -> Value:
    """At times of another dtype, so that the op must promote."""
    mixed = (x.dtype != "float32" or "exact" in g.flavours) and g.draw.chance(0.2)
    if x.dtype == "float16":
        domain = domain._replace(low=max(domain.low, -2000), high=min(domain.high, 2000))
    if mixed and x.dtype in COMPLEX:
        return g.partner(x, domain, "float32")
    return g.partner(x, domain, g.dtype(g.draw.choice((FLOATS, NUMBERS))) if mixed else "")


def _number(g: Builder, x: Value) -> float:
    """A scalar operand. A float promotes an integer tensor."""
    if not x.floating and "float32" in g.knobs.dtypes and g.draw.chance(0.15):
        return g.draw.choice((0.5, 2.0, 1.0, -1.5, 0.0))
    return scalar(g, x)


def _either_way(g: Builder, name: str, x: Value, y: Value, **attributes: Any) -> Value:
    return g.call(name, *((y, x) if g.draw.chance(0.4) else (x, y)), **attributes)


@op("add", dtypes=_SUMMANDS, empty=True)
@op("sub", 3, dtypes=_SUMMANDS, empty=True)
@op("rsub", 0.6, dtypes=NUMBERS, empty=True)
def add(g: Builder, x: Value, name: str) -> None:
    alpha = factor(g, x) if g.sets("alpha") and g.draw.chance(0.6) else None
    if g.draw.chance(0.35):
        # torch.export spells `x + 2` with the Tensor overload.
        overload = "Scalar" if name == "rsub" or g.draw.chance(0.15) else "Tensor"
        g.call(f"{name}.{overload}", x, _number(g, x), alpha=alpha)
    else:
        _either_way(g, f"{name}.Tensor", x, _partner(g, x), alpha=alpha)


@op("mul", dtypes=_SUMMANDS, domain=_FACTORS, empty=True)
def mul(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.35):
        g.call("mul.Scalar" if g.draw.chance(0.15) else "mul.Tensor", x, _number(g, x))
    else:
        limit = within(30) if x.dtype == "float16" else _FACTORS
        _either_way(g, "mul.Tensor", x, _partner(g, x, limit))


def _divisor(g: Builder, x: Value) -> Value | float:
    if not g.draw.chance(0.4):
        return _partner(g, x, NONZERO)
    return g.draw.choice([d for d in _DIVISORS if d > 0] if x.dtype == "uint8" else _DIVISORS)


@op("div", 3, dtypes=_SUMMANDS, empty=True)
def div(g: Builder, x: Value, name: str) -> None:
    rounds = (x.magnitude < 1e4 or not x.floating) and g.draw.chance(0.7)
    if (
        rounds
        and x.dtype not in COMPLEX
        and (mode := maybe(g, "rounding_mode", ("floor", "trunc")))
    ):
        g.call("div.Tensor_mode", x, _divisor(g, x), rounding_mode=mode)
    else:
        g.call("div.Tensor", x, _divisor(g, x))


@op("floor_divide remainder fmod", 0.7, dtypes=NUMBERS, empty=True, edges=STEPS)
def modular(g: Builder, x: Value, name: str) -> None:
    if x.floating and x.magnitude > 1e4:  # the quotient's last digits would be rounding noise
        x = g.leaf(x.shape, x.dtype, within(1e3), const=0)
    divisor = _divisor(g, x)
    overload = "Tensor" if isinstance(divisor, Value) else "Scalar"
    g.call(name if name == "floor_divide" else f"{name}.{overload}", x, divisor)


@op("pow", dtypes=(*FLOATS, "int64", "int32"), domain=within(30), empty=True)
def power(g: Builder, x: Value, name: str) -> None:
    exponents: tuple[float, ...] = (2, 3, 1, 0, 4)
    if x.floating:
        exponents += (2.0, 3.0, 1.0)
        if x.span.low > 0.01:
            exponents += (0.5, -0.5, 1.5, -1, -2.0, 1 / 3) * 2
            if g.draw.chance(0.4):
                g.call("pow.Tensor_Tensor", x, g.partner(x, within(3)))
                return
        elif x.lies_in(NONZERO):
            exponents += (-1, -2, -3.0)
        if x.magnitude < 8 and g.draw.chance(0.15):
            g.call("pow.Scalar", g.draw.choice((2, 0.5, 2.0, 10, 1, math.e)), x)
            return
    elif x.lies_in(Domain(0, 6)) and g.draw.chance(0.6):
        if g.draw.chance(0.5):
            g.call("pow.Scalar", g.draw.choice((2, 3, 1, -2, 0.5, 2.0)), x)
        else:
            g.call("pow.Tensor_Tensor", g.partner(x, within(9)), x)
        return
    elif "float32" in g.knobs.dtypes:
        exponents += (2.0, 3.0)
    g.call("pow.Tensor_Scalar", x, g.draw.choice(exponents))


@op("maximum minimum", 1.2, dtypes=NUMBERS, empty=True)
@op("fmax fmin hypot logaddexp", 0.25, edges=EXTREMES)
def symmetric(g: Builder, x: Value, name: str) -> None:
    _either_way(g, name, x, _partner(g, x) if name.endswith("imum") else g.partner(x))


@op("atan2", 0.4, domain=NONZERO)  # the sign of a computed zero is not to be relied on
def atan2(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, g.partner(x))


@op("copysign", 0.25)
def copysign(g: Builder, x: Value, name: str) -> None:
    g.call("copysign.Tensor", x, g.partner(x, NONZERO._replace(finite=True)))


@op("xlogy", 0.25)
def xlogy(g: Builder, x: Value, name: str) -> None:
    g.call("xlogy.Tensor", x, g.partner(x, Domain(1e-3, 1e6)))


@op("lerp", 0.5, domain=_FACTORS)
def lerp(g: Builder, x: Value, name: str) -> None:
    end = g.partner(x, _FACTORS, may_grow=False)
    if g.draw.chance(0.5):
        g.call("lerp.Tensor", x, end, g.partner(x, within(3), may_grow=False))
    else:
        g.call("lerp.Scalar", x, end, factor(g, x))


@op("addcmul addcdiv", 0.4)
def add_scaled(g: Builder, x: Value, name: str) -> None:
    first = g.partner(x, within(100), may_grow=False)
    second = g.partner(x, Domain(-100, 100, gap=0.02 * (name == "addcdiv")), may_grow=False)
    g.call(name, x, first, second, value=factor(g, x) if g.sets("value") else None)


@op(
    "eq ne lt le gt ge",
    1.5,
    flavour="exact",
    dtypes=NUMBERS,
    domain=ANYWHERE,
    empty=True,
    edges=STEPS,
)
def compare(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.5):
        g.call(f"{name}.Scalar", x, _number(g, x) if g.draw.chance(0.3) else level(g, x))
    else:
        _either_way(g, f"{name}.Tensor", x, _partner(g, x, ANYWHERE))


@op("isclose", 0.3, flavour="exact")
def isclose(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, g.partner(x), **some(g, rtol=(0.5, 0.0), atol=(0.75, 2.0), equal_nan=(True,)))


@op("logical_and logical_or logical_xor", flavour="exact", dtypes=("bool", *NUMBERS), empty=True)
def logical(g: Builder, x: Value, name: str) -> None:
    _either_way(g, name, x, g.partner(x))


@op(
    "bitwise_and bitwise_or bitwise_xor", flavour="exact", dtypes=EXACT, domain=ANYWHERE, empty=True
)
@op("__and__ __or__ __xor__", 0.6, flavour="exact", dtypes=EXACT, domain=ANYWHERE)
def bitwise(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.3):
        g.call(f"{name}.Scalar", x, scalar(g, x))
    else:
        _either_way(g, f"{name}.Tensor", x, g.partner(x, ANYWHERE))


@op("bitwise_left_shift", 0.4, flavour="exact", dtypes=INTEGERS, domain=Domain(0, 2**20))
@op("bitwise_right_shift", 0.4, flavour="exact", dtypes=INTEGERS, domain=ANYWHERE)
def shift(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.5):
        g.call(f"{name}.Tensor_Scalar", x, g.draw.integer(0, 6))
    else:
        g.call(f"{name}.Tensor", x, g.leaf(x.shape, x.dtype, Domain(0, 6)))


def mask_for(g: Builder, x: Value) -> Value:
    """Booleans that broadcast to `x`: a comparison made here, or a tensor of its own."""
    name = g.draw.choice(("gt", "lt", "ge", "le"))
    if g.room > 1 and x.dtype in NUMBERS and g.knobs.allows(name) and not g.draw.chance(0.4):
        source = g.partner(x, may_grow=False) if g.draw.chance(0.5) else x
        return g.call(f"{name}.Scalar", source, level(g, source))
    return g.partner(x, ANYWHERE, "bool", may_grow=False)


@op("where", 2, dtypes=DTYPES, domain=ANYWHERE, empty=True)
def where(g: Builder, x: Value, name: str) -> None:
    mask = mask_for(g, x)
    may_be_float32 = "float32" in g.knobs.dtypes or not x.floating  # as two floats give
    weights = (6, 2, 1, may_be_float32)
    overload = g.draw.weighted(("self", "ScalarOther", "ScalarSelf", "Scalar"), weights)
    if overload == "self":
        y = g.partner(x, ANYWHERE)
        g.call("where.self", mask, *((y, x) if g.draw.chance(0.5) else (x, y)))
    else:
        first = x if overload == "ScalarOther" else scalar(g, x)
        g.call(f"where.{overload}", mask, first, x if overload == "ScalarSelf" else scalar(g, x))


@op("masked_fill", 1.2, dtypes=DTYPES, domain=ANYWHERE, empty=True)
def masked_fill(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.15):
        g.call("masked_fill.Tensor", x, mask_for(g, x), g.tensor((), x.dtype))
    else:
        g.call("masked_fill.Scalar", x, mask_for(g, x), scalar(g, x))
