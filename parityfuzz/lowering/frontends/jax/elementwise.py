"""Primitives that are one or two ATen calls."""

from typing import Any

from parityfuzz.lowering.frontends.jax.recorder import Aten, primitive
from parityfuzz.lowering.source import Use


def _same_operands(name: str, op: str) -> None:
    primitive(name)(lambda aten, *operands, **_: aten(op, *operands))


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1
    floor log log1p neg rsqrt sin sinh sqrt square tan tanh"""
for _name, _op in {
    **{name: name for name in _SAME_NAME.split()},
    **{
        name: f"{name}.Tensor" for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{name: f"bitwise_{name}.Tensor" for name in ("and", "or", "xor")},
    "not": "bitwise_not",
    "add_any": "add.Tensor",
    "max": "maximum",
    "min": "minimum",
    "rem": "fmod.Tensor",
    "pow": "pow.Tensor_Tensor",
    "logistic": "sigmoid",
    "is_finite": "isfinite",
    "convert_element_type copy copy_p stop_gradient name": "alias",  # every result is cast
}.items():
    _same_operands(_name, _op)

primitive("integer_pow")(lambda aten, x, y: aten("pow.Tensor_Scalar", x, y))
primitive("clamp")(lambda aten, low, x, high: aten("clamp.Tensor", x, low, high))
primitive("transpose")(lambda aten, x, permutation: aten("permute", x, permutation))
primitive("rev")(lambda aten, x, dimensions: aten("flip", x, dimensions))
primitive("squeeze")(lambda aten, x, **_: aten("reshape", x, aten.result_shape))
primitive("concatenate")(lambda aten, *parts, dimension: aten("cat", parts, dimension))
primitive("stack")(lambda aten, *parts, axis: aten("stack", parts, axis))
primitive("tile")(lambda aten, x, reps: aten("repeat", x, reps))
primitive("argmax")(lambda aten, x, axes, **_: aten("argmax", x, axes[0]))
primitive("argmin")(lambda aten, x, axes, **_: aten("argmin", x, axes[0]))


@primitive("div")
def _div(aten: Aten, a: Use, b: Use) -> Use:
    return aten("div.Tensor_mode", a, b, None if aten.dtype.is_floating_point else "trunc")


@primitive("sign")
def _sign(aten: Aten, x: Use) -> Use:
    """Zeros and NaN stay as they are."""
    return aten("where.self", aten("gt.Scalar", aten("abs", x), 0), aten("sign", x), x)


@primitive("round")
def _round(aten: Aten, x: Use, rounding_method: Any) -> Use:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return aten("round", x)
    return aten(
        "add.Tensor", aten("trunc", x), aten("trunc", aten("mul.Scalar", aten("frac", x), 2))
    )


@primitive("select_n")
def _select(aten: Aten, which: Use, result: Use, *others: Use) -> Use:
    for index, other in enumerate(others):
        result = aten("where.self", aten("gt.Scalar", which, index), other, result)
    return result
