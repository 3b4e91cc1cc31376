"""Functions of one element."""

import math
from collections.abc import Callable
from typing import Any

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import number, settle
from parityfuzz.lowering.algebra.logic import greater, is_float, where
from parityfuzz.lowering.algebra.special import exp, expm1, log, log1p, sqrt, with_sign
from parityfuzz.lowering.algebra.tensor import Tensor
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.registry import float_rule, rule

_HUGE = 1e9  # from here on, x*x + 1 is x*x

float_rule("exp")(exp)
float_rule("exp2")(special.exp2)
float_rule("log")(log)
float_rule("sqrt")(sqrt)
float_rule("expm1 special_expm1")(expm1)
float_rule("log1p special_log1p")(log1p)
float_rule("erf special_erf")(special.erf)
float_rule("erfc special_erfc")(special.erfc)
float_rule("atan arctan")(special.atan)
float_rule("rsqrt")(lambda x: 1 / sqrt(x))
float_rule("reciprocal")(lambda x: 1 / x)
float_rule("log2")(lambda x: log(x) * (1 / math.log(2)))
float_rule("log10")(lambda x: log(x) * (1 / math.log(10)))
float_rule("sin")(lambda x: x.map("ggml_sin"))
float_rule("cos")(lambda x: x.map("ggml_cos"))
float_rule("tan")(lambda x: x.map("ggml_sin") / x.map("ggml_cos"))
float_rule("tanh")(lambda x: x.map("ggml_tanh"))
float_rule("sigmoid special_expit")(lambda x: x.map("ggml_sigmoid"))
float_rule("asin arcsin")(lambda x: special.atan(x / sqrt((1 - x) * (1 + x))))
float_rule("acos arccos")(lambda x: special.atan(sqrt((1 - x) / (1 + x))) * 2)
float_rule("atanh arctanh")(lambda x: with_sign(log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x))
float_rule("deg2rad")(lambda x: x * (math.pi / 180))
float_rule("rad2deg")(lambda x: x * (180 / math.pi))
float_rule("frac")(lambda x: x - x.map("ggml_trunc"))


def _half_exp(x: Tensor) -> Tensor:
    root = exp(x * 0.5)  # exp(x) itself overflows a little earlier than the result
    return root * 0.5 * root


@float_rule("sinh")
def sinh(x: Tensor) -> Tensor:
    return with_sign(_half_exp(abs(x)) * -(abs(x) * -2).map("ggml_elu"), x)


@float_rule("cosh")
def cosh(x: Tensor) -> Tensor:
    return _half_exp(x) + _half_exp(-x)


@float_rule("asinh arcsinh")
def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    small = log1p(size + size * size / (sqrt(size * size + 1) + 1))
    return with_sign(where(greater(size, _HUGE), log(size) + math.log(2), small), x)


@float_rule("acosh arccosh")
def acosh(x: Tensor) -> Tensor:
    small = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return where(greater(x, _HUGE), log(x) + math.log(2), small)


@float_rule("logit")
def logit(x: Tensor, eps: float | None) -> Tensor:
    if eps is not None and eps >= 0:
        x = where(greater(eps, x), eps, logic.clamp(x, high=1 - eps))
    return log(x / (1 - x))


def _rounding(ops: str, function: Callable[[Tensor], Tensor]) -> None:
    rule(ops)(lambda x: function(x).typed(x.dtype) if is_float(x.dtype) else x)


_rounding("floor", lambda x: x.map("ggml_floor"))
_rounding("ceil", lambda x: x.map("ggml_ceil"))
_rounding("trunc fix", lambda x: x.map("ggml_trunc"))
_rounding("round", special.round_half_even)


@rule("round.decimals")
def round_decimals(x: Tensor, *, decimals: int) -> Tensor:
    if not is_float(x.dtype):
        raise unsupported("it rounds integers to decimals")
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return settle(special.round_half_even(x / scale) * scale, x.dtype)
    return settle(special.round_half_even(x * scale) / scale, x.dtype)


rule("neg negative")(lambda x: settle(-x, x.dtype))
rule("abs absolute")(lambda x: settle(abs(x), x.dtype))
rule("sign sgn")(lambda x: x.map("ggml_sgn").typed(x.dtype))
rule("square")(lambda x: settle(x.map("ggml_sqr"), "int64" if x.dtype == "bool" else x.dtype))


@rule("nan_to_num")
def nan_to_num(x: Tensor, nan: Any, posinf: Any, neginf: Any) -> Tensor:
    if not is_float(x.dtype):
        return x
    largest = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38}.get(x.dtype, 3.4028235e38)
    high = largest if posinf is None else number(posinf, x.dtype)
    low = -largest if neginf is None else number(neginf, x.dtype)
    other = where(greater(x, 0), high, where(greater(0, x), low, number(nan or 0.0, x.dtype)))
    return where(logic.is_finite(x), x, other).typed(x.dtype)
