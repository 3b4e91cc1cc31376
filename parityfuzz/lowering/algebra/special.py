"""Functions that ggml lacks, or computes with less than float32's precision."""

import math
from collections.abc import Sequence

import numpy as np

from parityfuzz.lowering.algebra.logic import (
    at_least,
    either,
    equal,
    greater,
    guarded,
    is_finite,
    is_float,
    is_inf,
    is_number,
    is_zero,
    maximum,
    positive,
    saturate,
    sign_bit,
    where,
)
from parityfuzz.lowering.algebra.movement import take
from parityfuzz.lowering.algebra.tensor import EXACT, Tensor, constant

_ERFC_TERMS = 48  # enough for float32 from x = 1 up


def exp(x: Tensor) -> Tensor:
    return x.map("ggml_exp")


def log(x: Tensor) -> Tensor:
    return x.map("ggml_log")


def sqrt(x: Tensor) -> Tensor:
    return x.map("ggml_sqrt")


def relu(x: Tensor) -> Tensor:
    """ggml_relu turns NaN into 0, and 0 / 0 turns it back."""
    return x.map("ggml_relu") / is_number(x) if is_float(x.dtype) else x.map("ggml_relu")


def with_sign(magnitude: Tensor, x: Tensor) -> Tensor:
    return magnitude * (1 - sign_bit(x) * 2)


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The coefficients run from the constant term up."""
    result = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        result = (result + coefficient) * x
    return result + coefficients[0]


def power_of_two(whole: Tensor) -> Tensor:
    """Exact, from a table. `whole` is clamped to the exponents of normal numbers."""
    return take(constant(2.0 ** np.arange(-126, 128)), 0, saturate(whole, -126, 127) + 126)


def exp2(x: Tensor) -> Tensor:
    whole = saturate(x, -252, 252).map("ggml_round")
    half = (whole * 0.5).map("ggml_floor")
    return exp((x - whole) * math.log(2)) * power_of_two(half) * power_of_two(whole - half)


def expm1(x: Tensor) -> Tensor:
    """ggml_expm1 is exp(x) - 1, which cancels. ggml_elu calls the real one for x <= 0."""
    below = (-abs(x)).map("ggml_elu")
    return with_sign(-below * exp(x.map("ggml_relu")), x)


def log1p(x: Tensor) -> Tensor:
    rounded = x + 1
    kept = rounded - 1
    trivial = either(is_zero(kept), equal(x, math.inf))
    return where(trivial, x, log(rounded) * (x / kept))


def softplus(x: Tensor) -> Tensor:
    """ggml_softplus is log(1 + exp(x)), which is 0 from -17 down."""
    return x.map("ggml_relu") + log1p(exp(-abs(x)))


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = where(equal(a, b), 0, abs(a - b))  # equal infinities would give NaN
    return maximum(a, b) + log1p(exp(-gap))


def round_half_even(x: Tensor) -> Tensor:
    """ggml_round, like C's, rounds halves away from zero."""
    half = equal(abs(x - x.map("ggml_trunc")), 0.5)
    return where(half, (x * 0.5).map("ggml_round") * 2, x.map("ggml_round"))


def gelu_tanh(x: Tensor) -> Tensor:
    """ggml_gelu goes through a float16 table."""
    inner = (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)
    return x * 0.5 * (inner.map("ggml_tanh") + 1)


def erf(x: Tensor) -> Tensor:
    """Its Taylor series below 1, and from ggml's exact GELU above."""
    terms = [
        2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(11)
    ]
    scaled = saturate(abs(x), 1, 5) * math.sqrt(2)
    large = with_sign(scaled.map("ggml_gelu_erf") / scaled * 2 - 1, x)
    return where(greater(abs(x), 1), large, x * polynomial(x * x, terms))


def erfc(x: Tensor) -> Tensor:
    """1 - erf(x) cancels for large x, so there it is Laplace's continued fraction."""
    fraction = x
    for n in range(_ERFC_TERMS, 0, -1):
        fraction = x + n / 2 / fraction
    whole = (saturate(x, 0, 16) * 64).map("ggml_trunc") * (1 / 64)  # its square is exact
    tail = exp(-whole * whole) * exp((whole - x) * (whole + x)) / (fraction * math.sqrt(math.pi))
    return where(greater(x, 1), tail, 1 - erf(x))


def atan(x: Tensor) -> Tensor:
    """Its Taylor series, after a turn of pi/4 or pi/2 that brings |x| under tan(pi/8)."""
    size = abs(x)
    middle, large = greater(size, math.tan(math.pi / 8)), greater(size, math.tan(3 * math.pi / 8))
    turned = where(large, -1 / size, where(middle, (size - 1) / (size + 1), size))
    series = turned * polynomial(turned * turned, [(-1) ** n / (2 * n + 1) for n in range(10)])
    return with_sign(series + (middle + large) * (math.pi / 4), x)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    slope = where(is_inf(y) * is_inf(x), 1, where(is_zero(y) * is_zero(x), 0, abs(y / x)))
    angle = atan(slope)
    return with_sign(where(sign_bit(x), math.pi - angle, angle), y)


def hypot(a: Tensor, b: Tensor) -> Tensor:
    a, b = abs(a), abs(b)
    swap = greater(b, a)
    large, ratio = where(swap, b, a), where(swap, a / b, b / a)
    result = where(is_zero(a + b), 0, large * sqrt(ratio * ratio + 1))
    return where(either(is_inf(a), is_inf(b)), math.inf, result)


def power(x: Tensor, y: Tensor) -> Tensor:
    """exp(y log|x|) with C's special cases. Its error grows with |y log|x||."""
    whole = equal(y.map("ggml_trunc"), y)
    odd = equal(abs(y - (y * 0.5).map("ggml_trunc") * 2), 1)
    result = exp(y * log(abs(x))) * (1 - sign_bit(x) * odd * 2)
    result = where(greater(0, x) * is_finite(x) * (1 - whole), math.nan, result)
    return where(positive(is_zero(y) + equal(x, 1) + equal(x, -1) * is_inf(y)), 1, result)


def whole_power(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    root = whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two terms of 12 bits each, whose products are exact (Veltkamp's splitting)."""
    scaled = x * 4097
    high = scaled - (scaled - x)
    return high, x - high


def truncated_division(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The exact quotient and remainder, as C's fmod has them."""
    top, bottom = abs(a), abs(b)
    quotient = (top / bottom).map("ggml_trunc")
    product = quotient * bottom
    (q_high, q_low), (b_high, b_low) = _halves(quotient), _halves(bottom)
    lost = q_high * b_high - product + q_high * b_low + q_low * b_high + q_low * b_low
    rest = top - product - lost
    over = greater(0, rest)  # the division rounded up to a whole number
    rest = where(greater(bottom, top), top, rest + over * bottom)
    regular = is_finite(top) * at_least(top, bottom) * positive(bottom)
    wrong = regular * (1 - greater(EXACT, quotient) * is_finite(rest))
    reason = "the quotient reaches 2^24, so its remainder is lost in float32"
    results = with_sign(quotient - over, a / b), with_sign(rest, a)
    return guarded(results[0], wrong, reason), guarded(results[1], wrong, reason)


def floored_division(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient and remainder, as Python has them."""
    quotient, rest = truncated_division(a, b)
    behind = greater(0, rest.map("ggml_sgn") * b.map("ggml_sgn"))
    quotient = where(is_zero(b), a / b, quotient - behind - rest * 0)  # NaN where `rest` is
    return quotient, where(behind, rest + b, rest)
