"""Reductions of the last dim, which ggml calls a row. Each keeps that dim, with size 1."""

import math
from collections.abc import Callable, Sequence

from parityfuzz.lowering.algebra import logic
from parityfuzz.lowering.algebra.movement import concat, narrow, pad, permute, take_from_rows
from parityfuzz.lowering.algebra.tensor import EXACT, Tensor, arange, call, full
from parityfuzz.lowering.builder import unsupported


def as_rows(x: Tensor, dims: Sequence[int]) -> Tensor:
    """A matrix with one row for each result of a reduction over `dims`."""
    kept = [dim for dim in range(x.rank) if dim not in dims]
    sizes = (math.prod(x.shape[dim] for dim in group) for group in (kept, dims))
    return permute(x, [*kept, *dims]).reshape(*sizes)


def row_sum(x: Tensor) -> Tensor:
    shape = (*x.shape[:-1], 1)
    return call("ggml_sum_rows", shape, x) if x.size else full(shape, 0.0)


def row_mean(x: Tensor) -> Tensor:
    shape = (*x.shape[:-1], 1)
    return call("ggml_mean", shape, x) if x.size else full(shape, math.nan)


def row_product(x: Tensor) -> Tensor:
    if not x.size:
        return full((*x.shape[:-1], 1), 1.0)
    last = x.rank - 1
    while (count := x.shape[last]) > 1:
        x, half = pad(x, last, 0, count % 2, 1.0), (count + 1) // 2
        x = narrow(x, last, 0, half) * narrow(x, last, half, half)
    return x


def pooled_max(x: Tensor, pool: Callable[[Tensor], Tensor]) -> Tensor:
    """ggml's max pool starts from -FLT_MAX, not from -inf, and it drops NaN."""
    if not logic.is_float(x.dtype):
        return pool(x)
    # Windows that hold only -inf are divided by 0, and those with a NaN get 0 / 0.
    clean = 1 - pool(logic.is_nan(x))
    return pool(x) * clean / (pool(logic.greater(x, -math.inf)) * clean)


def row_max(x: Tensor) -> Tensor:
    shape, count = (*x.shape[:-1], 1), x.shape[-1]
    if count >= EXACT:
        raise unsupported("ggml's pools size their results in float32, and a row reaches 2^24")
    window = ("GGML_OP_POOL_MAX", count, 1, count, 1, 0.0, 0.0)
    return pooled_max(x, lambda values: call("ggml_pool_2d", shape, values, *window))


def row_min(x: Tensor) -> Tensor:
    return -row_max((-x).typed(x.dtype))


def row_argmax(x: Tensor) -> Tensor:
    """The first maximum or NaN of a matrix's rows. ggml_argmax alone finds the last maximum."""
    rows, count = x.shape
    hits = logic.equal(x, row_max(x)) + logic.is_nan(x)
    found = call("ggml_argmax", (rows,), hits * (count - arange(count)))
    return found.map("ggml_cast", "GGML_TYPE_F32").reshape(rows, 1).typed("int64")


def row_argsort(x: Tensor, descending: bool) -> Tensor:
    """Stable, with NaN above infinity. ggml_argsort is unstable, and undefined with NaN."""
    count = x.shape[1]
    if 2 * count * count >= EXACT:
        raise unsupported("a stable sort of so long a row needs keys past 2^24")
    if count < 2:
        return full(x.shape, 0, "int64")
    keys, nans = logic.saturate(x, -math.inf, math.inf), logic.is_nan(x)
    if descending:
        keys, nans = -keys, 1 - nans
    order = _argsort(keys)
    keys = take_from_rows(keys, order)
    steps = logic.greater(narrow(keys, 1, 1, count - 1), narrow(keys, 1, 0, count - 1))
    ties = concat([full((x.shape[0], 1), 0.0), steps], 1).map("ggml_cumsum")
    distinct = (ties * 2 + take_from_rows(nans, order)) * count + order
    return take_from_rows(order, _argsort(distinct)).typed("int64")


def _argsort(x: Tensor) -> Tensor:
    return x.map("ggml_argsort", "GGML_SORT_ORDER_ASC").map("ggml_cast", "GGML_TYPE_F32")
