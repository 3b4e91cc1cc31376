"""Comparison and selection with IEEE semantics, and guards. A mask holds 0.0 and 1.0."""

import math

from parityfuzz.lowering.algebra.movement import as_indices
from parityfuzz.lowering.algebra.tensor import (
    Operand,
    Tensor,
    broadcast_shape,
    call,
    expand,
    lift,
    single,
)
from parityfuzz.lowering.builder import current


def is_float(dtype: str) -> bool:
    return "float" in dtype


def positive(x: Tensor) -> Tensor:
    """False for NaN."""
    return x.map("ggml_step")


def greater(a: Operand, b: Operand) -> Tensor:
    # Equal infinities give NaN, which is not positive.
    return positive(a - b if isinstance(b, Tensor) else lift(a) - b)


def is_number(x: Tensor) -> Tensor:
    return positive(abs(x) + 1)


def is_nan(x: Tensor) -> Tensor:
    return 1 - is_number(x)


def is_finite(x: Tensor) -> Tensor:
    return greater(math.inf, abs(x))


def is_inf(x: Tensor) -> Tensor:
    return is_number(x) - is_finite(x)


def is_zero(x: Tensor) -> Tensor:
    return greater(2.0**-149, abs(x))


def sign_bit(x: Tensor) -> Tensor:
    """True for -0.0 too."""
    return greater(0, x + 1 / x)


def either(a: Tensor, b: Tensor) -> Tensor:
    return positive(a + b)


def _unless_nan(mask: Tensor, *operands: Operand) -> Tensor:
    for operand in operands:
        if not isinstance(operand, Tensor):
            mask = mask * 0 if math.isnan(operand) else mask
        elif is_float(operand.dtype):
            mask = mask * is_number(operand)
    return mask


def at_least(a: Operand, b: Operand) -> Tensor:
    return _unless_nan(1 - greater(b, a), a, b)


def equal(a: Tensor, b: Operand) -> Tensor:
    return _unless_nan(1 - positive(abs(a - b)), a, b)


def where(mask: Tensor, a: Operand, b: Operand) -> Tensor:
    """A gather, because a blend by multiplication would leak NaN and infinity."""
    a, b = lift(a), lift(b)
    shape = broadcast_shape(mask.shape, a.shape, b.shape)
    count = math.prod(shape)
    choices = [expand(x, shape).reshape(count, 1, 1) for x in (b, a)]
    pairs = call("ggml_concat", (count, 2, 1), *choices, 1)
    rows = as_indices(expand(mask, shape).reshape(count, 1))
    return call("ggml_get_rows", (count, 1, 1), pairs, rows).reshape(*shape)


def keep_nan(result: Tensor, x: Tensor) -> Tensor:
    """Restores the NaN that many of ggml's kernels drop, as 0 / 0."""
    if not is_float(x.dtype):
        return result
    number = is_number(x)
    return result * number / number


def saturate(x: Tensor, low: float, high: float) -> Tensor:
    """NaN becomes `high`."""
    return x.map("ggml_cont").map("ggml_clamp", single(low), single(high))  # it works in place


def clamp(x: Tensor, low: float = -math.inf, high: float = math.inf) -> Tensor:
    if math.isnan(low) or math.isnan(high):
        return x * math.nan
    return keep_nan(saturate(x, min(low, high), high), x)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    return where(greater(b, a) + is_nan(b), b, a)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    return where(greater(a, b) + is_nan(b), b, a)


def guarded(result: Tensor, wrong: Tensor, reason: str) -> Tensor:
    """`result`, which fails the run if the mask `wrong` is true anywhere."""
    if wrong.size and result.size:
        current.get().add_guard(result.base(), call("ggml_sum", (), wrong).base(), reason)
        result.unpermuted = None  # or a later op would read past the guard
    return result
