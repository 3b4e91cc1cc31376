"""Reductions, over any dims."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import cast, settle
from parityfuzz.lowering.algebra.logic import is_float, is_nan, is_zero, positive, where
from parityfuzz.lowering.algebra.movement import move, resized
from parityfuzz.lowering.algebra.reductions import (
    as_rows,
    row_argmax,
    row_max,
    row_mean,
    row_min,
    row_product,
    row_sum,
)
from parityfuzz.lowering.algebra.tensor import Tensor, full
from parityfuzz.lowering.rules.registry import axes, axis, chosen, rule

Dims = int | Sequence[int] | None
OfRows = Callable[[Tensor], Tensor]


def reduce(x: Tensor, dims: Dims, keepdim: bool, function: OfRows) -> Tensor:
    """Apply `function` to a matrix that has one row for each element of the result."""
    reduced = axes(x, dims)
    kept = [
        (1 if d in reduced else n) for d, n in enumerate(x.shape) if keepdim or d not in reduced
    ]
    return function(as_rows(x, reduced)).reshape(*kept)


def transform(x: Tensor, dim: int, function: OfRows) -> Tensor:
    """Replace each line along `dim` by what `function` makes of it as a row."""
    rows = function(as_rows(x, axes(x, dim)))
    if not x.rank:
        return rows.reshape()
    dim = axis(x, dim)
    return move(rows.reshape(*resized(x.shape, dim), rows.shape[1]), x.rank - 1, dim)


def accumulating(x: Tensor, dtype: Any) -> Tensor:
    return cast(x, chosen(dtype, x.dtype if is_float(x.dtype) else "int64"))


@rule("sum sum.dim_IntList")
def sum_(x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    x = accumulating(x, dtype)
    return settle(reduce(x, dims, keepdim, row_sum), x.dtype)


@rule("nansum")
def nansum(x: Tensor, dims: Dims, keepdim: bool, *, dtype: Any) -> Tensor:
    return sum_(where(is_nan(x), 0, x).typed(x.dtype), dims, keepdim, dtype=dtype)


@rule("mean mean.dim")
def mean(x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: Any) -> Tensor:
    x = accumulating(x, dtype)
    return settle(reduce(x, dims, keepdim, row_mean), x.dtype)


@rule("prod prod.dim_int")
def prod(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any) -> Tensor:
    x = accumulating(x, dtype)
    return settle(reduce(x, dim, keepdim, row_product), x.dtype)


@rule("amax max")
def amax(x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return reduce(x, dims, keepdim, row_max).typed(x.dtype)


@rule("amin min")
def amin(x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return reduce(x, dims, keepdim, row_min).typed(x.dtype)


@rule("argmax")
def argmax(x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return reduce(x, dim, keepdim, row_argmax)


@rule("argmin")
def argmin(x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return argmax((-x).typed(x.dtype), dim, keepdim)


rule("max.dim")(lambda *args: (amax(*args), argmax(*args)))
rule("min.dim")(lambda *args: (amin(*args), argmin(*args)))
rule("aminmax")(lambda x, *, dim, keepdim: (amin(x, dim, keepdim), amax(x, dim, keepdim)))


@rule("any any.dim any.dims")
def any_(x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    truth = cast(x, "bool")
    found = truth if dims == [] else positive(reduce(truth, dims, keepdim, row_sum))
    return found.typed("uint8" if x.dtype == "uint8" else "bool")


@rule("all all.dim all.dims")
def all_(x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    found = 1 - any_(is_zero(x).typed("bool"), dims, keepdim)
    return found.typed("uint8" if x.dtype == "uint8" else "bool")


rule("count_nonzero count_nonzero.dim_IntList")(lambda x, dims: sum_(cast(x, "bool"), dims))


def _usable_scale(magnitude: Tensor) -> Tensor:
    return where(positive(magnitude) * logic.is_finite(magnitude), magnitude, 1)


def _scaled_variance(rows: Tensor, correction: float) -> tuple[Tensor, Tensor]:
    """The variance of `rows / scale`, and a scale at which the squares do not underflow."""
    centred = rows - row_mean(rows)
    centred = centred - row_mean(centred)  # removes the rounding error of the first mean
    scale = _usable_scale(row_mean(abs(centred)))
    return row_sum((centred / scale).map("ggml_sqr")) / max(rows.shape[1] - correction, 0), scale


def _spread(name: str, finish: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{name}.correction")
    def spread(x: Tensor, dims: Dims, *, correction: float | None, keepdim: bool) -> Tensor:
        def of_rows(rows: Tensor) -> Tensor:
            return finish(*_scaled_variance(rows, 1 if correction is None else correction))

        return settle(reduce(x, dims, keepdim, of_rows if x.size else row_mean), x.dtype)

    @rule(f"{name}_mean.correction")
    def with_mean(x: Tensor, dims: Dims, **options: Any) -> tuple[Tensor, Tensor]:
        return spread(x, dims, **options), mean(x, dims, options["keepdim"], dtype=None)

    rule(name)(lambda x, unbiased: spread(x, None, correction=unbiased, keepdim=False))
    rule(f"{name}_mean.dim")(
        lambda x, dims, n, keep: with_mean(x, dims, correction=n, keepdim=keep)
    )
    rule(f"{name}.dim")(lambda x, dims, n, keep: spread(x, dims, correction=n, keepdim=keep))


_spread("var", lambda variance, scale: variance * scale * scale)
_spread("std", lambda variance, scale: special.sqrt(variance) * scale)


def row_logsumexp(rows: Tensor) -> Tensor:
    if not rows.size:
        return full((rows.shape[0], 1), -math.inf)
    peak = row_max(rows)
    shift = where(logic.is_inf(peak), 0, peak)
    return special.log(row_sum(special.exp(rows - shift))) + shift


@rule("logsumexp")
def logsumexp(x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    result = reduce(x, dims, keepdim, row_logsumexp)
    return settle(result, x.dtype if is_float(x.dtype) else "float32")


@rule("linalg_vector_norm")
def vector_norm(x: Tensor, order: float, dims: Dims, keepdim: bool, *, dtype: Any) -> Tensor:
    def of_rows(rows: Tensor) -> Tensor:
        if order == 0:
            return row_sum(1 - is_zero(rows))
        if order == 1 or rows.shape[1] <= 1:
            return row_sum(abs(rows))
        if order == 2:
            return special.sqrt(row_sum(rows.map("ggml_sqr")))
        if math.isinf(order):
            return (row_max if order > 0 else row_min)(abs(rows))
        # exp(p log x) is precise only near x = 1, so the element that dominates is scaled to 1.
        scale = _usable_scale((row_max if order > 0 else row_min)(abs(rows)))
        total = row_sum(special.exp(special.log(abs(rows) / scale) * order))
        return special.exp(special.log(total) / order) * scale

    x = accumulating(x, dtype)
    return settle(reduce(x, dims, keepdim, of_rows), x.dtype)
