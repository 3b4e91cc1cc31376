"""Comparisons, logic, bitwise ops and selection."""

from collections.abc import Callable

import numpy as np

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import (
    cast,
    float_type,
    number,
    result_type,
    settle,
    tensor_of,
)
from parityfuzz.lowering.algebra.logic import at_least, equal, greater, guarded, where
from parityfuzz.lowering.algebra.reductions import row_sum
from parityfuzz.lowering.algebra.tensor import Operand, Tensor, constant
from parityfuzz.lowering.rules.registry import rule

Binary = Callable[[Tensor, Tensor], Tensor]
# Two's complement for magnitudes under 2^24: the last bit is the sign.
_BIT_VALUES = np.array([*2.0 ** np.arange(24), -(2.0**24)])
_WIDTHS = {"uint8": 8, "int8": 8, "int16": 16, "int32": 32, "int64": 64}


def _comparison(name: str, function: Callable[[Tensor, Operand], Tensor]) -> None:
    @rule(f"{name}.Tensor {name}.Scalar")
    def compare(a: Tensor, b: Operand) -> Tensor:
        dtype = result_type(a, b)
        other = cast(b, dtype) if isinstance(b, Tensor) else number(b, dtype)
        return function(cast(a, dtype), other).typed("bool")


_comparison("eq", equal)
_comparison("ne", lambda a, b: 1 - equal(a, b))
_comparison("gt", greater)
_comparison("lt", lambda a, b: greater(b, a))
_comparison("ge", at_least)
_comparison("le", lambda a, b: at_least(b, a))

rule("isnan")(lambda x: logic.is_nan(x).typed("bool"))
rule("isinf")(lambda x: logic.is_inf(x).typed("bool"))
rule("isfinite")(lambda x: logic.is_finite(x).typed("bool"))
rule("isposinf")(lambda x: equal(x, np.inf).typed("bool"))
rule("isneginf")(lambda x: equal(x, -np.inf).typed("bool"))
rule("logical_not")(lambda x: logic.is_zero(x).typed("bool"))


@rule("signbit")
def signbit(x: Tensor) -> Tensor:
    result = logic.sign_bit(x).typed("bool")
    return guarded(result, logic.is_nan(x), "no ggml op reads the sign of a NaN")


def _bits(x: Tensor) -> Tensor:
    shifted = (x.reshape(*x.shape, 1) / constant(np.abs(_BIT_VALUES))).map("ggml_floor")
    return shifted - (shifted * 0.5).map("ggml_floor") * 2


def _connective(name: str, function: Binary) -> None:
    rule(f"logical_{name}")(lambda a, b: function(cast(a, "bool"), cast(b, "bool")).typed("bool"))

    @rule(f"bitwise_{name}.Tensor bitwise_{name}.Scalar __{name}__.Tensor __{name}__.Scalar")
    def bitwise(a: Operand, b: Operand) -> Tensor:
        dtype = result_type(a, b)
        x, y = tensor_of(a, dtype), tensor_of(b, dtype)
        if dtype == "bool":
            return function(x, y).typed(dtype)
        bits = function(_bits(x), _bits(y))
        return settle(row_sum(bits * constant(_BIT_VALUES)).reshape(*bits.shape[:-1]), dtype)


_connective("and", lambda a, b: a * b)
_connective("or", logic.either)
_connective("xor", lambda a, b: abs(a - b))
rule("bitwise_not")(
    lambda x: (1 - x).typed("bool") if x.dtype == "bool" else settle(-1 - x, x.dtype)
)


def _shift(name: str, alias: str, function: Binary) -> None:
    @rule(f"{name}.Tensor {name}.Tensor_Scalar {alias}.Tensor {alias}.Scalar")
    def shift(a: Tensor, b: Operand) -> Tensor:
        dtype = result_type(a, b)
        count = tensor_of(b, dtype)
        result = function(cast(a, dtype), special.power_of_two(count))
        outside = greater(0, count) + greater(count, _WIDTHS[dtype] - 1)
        return settle(guarded(result, outside, "a shift is negative or past the width"), dtype)


_shift("bitwise_left_shift", "__lshift__", lambda x, scale: x * scale)
_shift("bitwise_right_shift", "__rshift__", lambda x, scale: (x / scale).map("ggml_floor"))


@rule("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def select(mask: Tensor, a: Operand, b: Operand) -> Tensor:
    dtype = result_type(a, b)
    return where(cast(mask, "bool"), tensor_of(a, dtype), tensor_of(b, dtype)).typed(dtype)


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, tensor_of(value, x.dtype), x).typed(x.dtype)


@rule("isclose")
def isclose(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    dtype = float_type(a, b)
    gap, allowed = settle(abs(a - b), dtype), settle(settle(abs(b) * rtol, dtype) + atol, dtype)
    close = equal(a, b) + logic.is_finite(gap) * at_least(allowed, gap)
    return settle(close + logic.is_nan(a) * logic.is_nan(b) if equal_nan else close, "bool")


@rule("bucketize.Tensor")
def bucketize(x: Tensor, edges: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    dtype = result_type(x, edges)
    x, edges = cast(x, dtype).reshape(*x.shape, 1), cast(edges, dtype)
    below = 1 - (greater if right else at_least)(edges, x)
    return row_sum(below).reshape(*x.shape[:-1]).typed("int32" if out_int32 else "int64")
