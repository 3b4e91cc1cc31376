"""Arithmetic on two or three operands, with torch's broadcasting and type promotion."""

from collections.abc import Callable

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import (
    exact,
    float_type,
    operand_of,
    result_type,
    settle,
    tensor_of,
)
from parityfuzz.lowering.algebra.logic import greater, guarded, is_float, is_nan, is_zero, where
from parityfuzz.lowering.algebra.tensor import Operand, Tensor, full, lift
from parityfuzz.lowering.rules.registry import rule

Binary = Callable[[Tensor, Tensor], Tensor]
_LARGEST_PRODUCT_POWER = 8


def times(x: Operand, factor: float, dtype: str) -> Operand:
    """A term of a sum. It must be exact for integers, since the sum may cancel."""
    if factor == 1:
        return x
    product = lift(x) * operand_of(factor, dtype)
    return product if is_float(dtype) else exact(product)


@rule("add.Tensor add.Scalar")
def add(a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    dtype = result_type(a, b)
    return settle(lift(operand_of(a, dtype)) + times(operand_of(b, dtype), alpha, dtype), dtype)


@rule("sub.Tensor sub.Scalar subtract.Tensor")
def sub(a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    dtype = result_type(a, b)
    return settle(lift(operand_of(a, dtype)) - times(operand_of(b, dtype), alpha, dtype), dtype)


rule("rsub.Tensor rsub.Scalar")(lambda a, b, alpha=1: sub(b, a, alpha))


@rule("mul.Tensor mul.Scalar multiply.Tensor")
def mul(a: Operand, b: Operand) -> Tensor:
    dtype = result_type(a, b)
    return settle(lift(operand_of(a, dtype)) * operand_of(b, dtype), dtype)


def _dividing(ops: str, function: Binary) -> Callable[[Operand, Operand], Tensor]:
    @rule(ops)
    def divide(a: Operand, b: Operand) -> Tensor:
        dtype = result_type(a, b)
        top, bottom = tensor_of(a, dtype), tensor_of(b, dtype)
        result = function(top, bottom)
        if not is_float(dtype):
            result = guarded(result, is_zero(bottom), "an integer is divided by zero")
        return settle(result, dtype)

    return divide


def _truncated(a: Tensor, b: Tensor) -> Tensor:
    return (a / b).map("ggml_trunc") if is_float(a.dtype) else special.truncated_division(a, b)[0]


_dividing(
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
    lambda a, b: special.floored_division(a, b)[1],
)
_dividing("fmod.Tensor fmod.Scalar", lambda a, b: special.truncated_division(a, b)[1])
_ROUNDED_DIVISIONS = {
    "trunc": _dividing("", _truncated),
    "floor": _dividing(
        "floor_divide floor_divide.Scalar", lambda a, b: special.floored_division(a, b)[0]
    ),
}


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor true_divide.Scalar")
def div(a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode:
        return _ROUNDED_DIVISIONS[rounding_mode](a, b)
    dtype = float_type(a, b)
    return settle(lift(operand_of(a, dtype)) / operand_of(b, dtype), dtype)


def _selecting(ops: str, function: Binary) -> None:
    @rule(ops)
    def select(a: Tensor, b: Tensor) -> Tensor:
        dtype = result_type(a, b)
        return function(tensor_of(a, dtype), tensor_of(b, dtype)).typed(dtype)


_selecting("maximum max.other", logic.maximum)
_selecting("minimum min.other", logic.minimum)
_selecting("fmax", lambda a, b: where(greater(b, a) + is_nan(a), b, a))
_selecting("fmin", lambda a, b: where(greater(a, b) + is_nan(a), b, a))


def _floating(ops: str, function: Binary) -> None:
    @rule(ops)
    def compute(a: Operand, b: Operand) -> Tensor:
        dtype = float_type(a, b)
        return settle(function(tensor_of(a, dtype), tensor_of(b, dtype)), dtype)


_floating("atan2 arctan2", special.atan2)
_floating("hypot", special.hypot)
_floating("logaddexp", special.logaddexp)
_floating("copysign.Tensor copysign.Scalar", lambda a, b: special.with_sign(abs(a), b))
_floating(
    "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other",
    lambda a, b: where(is_zero(a) * logic.is_number(b), 0, a * special.log(b)),
)


@rule("pow.Tensor_Scalar pow.Scalar pow.Tensor_Tensor pow.Tensor")
def power(base: Operand, exponent: Operand) -> Tensor:
    dtype = result_type(base, exponent)
    x = tensor_of(base, dtype)
    if not isinstance(exponent, Tensor):
        if exponent == 0:
            return full(x.shape, 1, dtype)
        if abs(exponent) == 0.5:
            return settle(special.sqrt(x) if exponent > 0 else 1 / special.sqrt(x), dtype)
        if abs(exponent) in range(_LARGEST_PRODUCT_POWER + 1):
            product = special.whole_power(x if exponent > 0 else 1 / x, int(abs(exponent)))
            return settle(product, dtype)
    y = tensor_of(exponent, dtype)
    return settle(special.power(x, y) if is_float(dtype) else _integer_power(x, y), dtype)


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """By squaring. Past an exponent of 30 only its parity matters, or the guard fails anyway."""
    size = abs(y)
    left = where(greater(size, 30), size - (size * 0.5).map("ggml_floor") * 2 + 30, size)
    result, square = lift(1), x
    for _ in range(5):  # the bits of 31
        half = (left * 0.5).map("ggml_floor")
        result = result * where(left - half * 2, square, 1)
        left, square = half, square * square
    return where(greater(0, y) * (1 - logic.equal(abs(x), 1)), 0, result)


@rule("lerp.Scalar lerp.Tensor")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    span, share = end - start, lift(weight)
    result = where(greater(0.5, abs(share)), start + span * share, end - span * (1 - share))
    return settle(result, result_type(start, end, weight))


@rule("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: float) -> Tensor:
    dtype = result_type(x, a, b)
    product = lift(times(tensor_of(a, dtype), value, dtype)) * tensor_of(b, dtype)
    return settle(tensor_of(x, dtype) + (product if is_float(dtype) else exact(product)), dtype)


@rule("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: float) -> Tensor:
    dtype = result_type(x, a, b)
    return settle(tensor_of(x, dtype) + tensor_of(a, dtype) * value / tensor_of(b, dtype), dtype)
