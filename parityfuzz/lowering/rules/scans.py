"""Scans and sorts along one dim."""

import math
from collections.abc import Callable
from typing import Any

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import settle
from parityfuzz.lowering.algebra.logic import is_nan, positive, where
from parityfuzz.lowering.algebra.movement import narrow, pad, take_from_rows
from parityfuzz.lowering.algebra.reductions import (
    as_rows,
    row_argmax,
    row_argsort,
    row_sum,
)
from parityfuzz.lowering.algebra.tensor import Tensor, arange
from parityfuzz.lowering.rules.arithmetic import sub
from parityfuzz.lowering.rules.reductions import accumulating, reduce, transform
from parityfuzz.lowering.rules.registry import axes, axis, float_rule, rule
from parityfuzz.lowering.rules.shapes import cat


def _scan(rows: Tensor, combine: Callable[[Tensor, Tensor], Tensor], identity: float) -> Tensor:
    """Each round doubles the span that an element covers."""
    for round_ in range(max(rows.shape[1] - 1, 0).bit_length()):
        rows = combine(pad(rows, 1, 2**round_, -(2**round_), identity), rows)
    return rows


@rule("cumsum")
def cumsum(x: Tensor, dim: int, *, dtype: Any) -> Tensor:
    x = accumulating(x, dtype)
    return settle(transform(x, dim, lambda rows: rows.map("ggml_cumsum")), x.dtype)


@rule("cumprod")
def cumprod(x: Tensor, dim: int, *, dtype: Any) -> Tensor:
    x = accumulating(x, dtype)
    return settle(transform(x, dim, lambda rows: _scan(rows, Tensor.__mul__, 1)), x.dtype)


@float_rule("logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return transform(x, dim, lambda rows: _scan(rows, special.logaddexp, -math.inf))


@rule("cummax")
def cummax(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    def peaks(rows: Tensor) -> Tensor:
        return _scan(rows, logic.maximum, -math.inf)

    def places(rows: Tensor) -> Tensor:
        records = logic.equal(rows, peaks(rows)) + is_nan(rows)
        return peaks(records * arange(rows.shape[1]))

    values = x.typed("float32")
    return transform(values, dim, peaks).typed(x.dtype), transform(values, dim, places).typed(
        "int64"
    )


@rule("cummin")
def cummin(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    values, places = cummax(-x, dim)
    return (-values).typed(x.dtype), places


@rule("sort")
def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    rows = as_rows(x, axes(x, dim))
    order = row_argsort(rows, descending)
    return transform(x, dim, lambda _: take_from_rows(rows, order)), transform(
        x, dim, lambda _: order
    )


rule("sort.stable")(lambda x, *, stable, dim, descending: sort(x, dim, descending))
rule("argsort")(lambda x, dim, descending: sort(x, dim, descending)[1])
rule("argsort.stable")(lambda x, *, stable, dim, descending: sort(x, dim, descending)[1])


@rule("topk")
def topk(x: Tensor, count: int, dim: int, largest: bool, _sorted: bool) -> list[Tensor]:
    return [narrow(t, axis(x, dim), 0, count) if x.rank else t for t in sort(x, dim, largest)]


@rule("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> list[Tensor]:
    ordered = sort(x, dim, False)
    return [reduce(t, dim, keepdim, lambda rows: narrow(rows, 1, k - 1, 1)) for t in ordered]


@rule("median.dim")
def median_along(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    """The lower one, or the first NaN."""
    rows = as_rows(x, axes(x, dim))
    middle = narrow(row_argsort(rows, False), 1, (rows.shape[1] - 1) // 2, 1)
    place = where(positive(row_sum(is_nan(rows))), row_argmax(rows), middle).typed("int64")
    shape = reduce(x, dim, keepdim, row_sum).shape
    return [take_from_rows(rows, place).reshape(*shape), place.reshape(*shape)]


rule("median")(lambda x: median_along(x.reshape(x.size), 0, False)[0])


@rule("diff")
def diff(x: Tensor, order: int, dim: int, before: Tensor | None, after: Tensor | None) -> Tensor:
    if order:
        x, dim = cat([part for part in (before, x, after) if part is not None], dim), axis(x, dim)
    for _ in range(min(order, x.shape[dim])):
        count = x.shape[dim] - 1
        x = sub(narrow(x, dim, 1, count), narrow(x, dim, 0, count))
    return x
