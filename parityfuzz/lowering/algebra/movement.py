"""Exact rearrangements at any rank. Dims here are never negative."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from parityfuzz.lowering.algebra.tensor import (
    Constant,
    Tensor,
    as_stored,
    call,
    constant,
    expand,
    full,
)
from parityfuzz.lowering.program import Shape

_FLOAT_BYTES = 4


def around(shape: Shape, dim: int) -> tuple[int, int, int]:
    """The sizes before, at and after `dim`."""
    return math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])


def resized(shape: Shape, dim: int, *sizes: int) -> Shape:
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def along(x: Tensor, dim: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along `dim`."""
    return x.reshape(x.size, *[1] * (rank - dim - 1))


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    """Two in a row become one."""
    if x.unpermuted:
        x, earlier = x.unpermuted
        order = [earlier[dim] for dim in order]
    result = _permuted(x, order)
    if result.data != x.data and result.known is None:
        result.unpermuted = x, list(order)
    return result


def _permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    shape = tuple(x.shape[dim] for dim in order)
    kept = [dim for dim in range(x.rank) if x.shape[dim] != 1]
    runs: list[list[int]] = []  # of dims that stay neighbours
    for place in (kept.index(dim) for dim in order if x.shape[dim] != 1):
        if runs and runs[-1][-1] + 1 == place:
            runs[-1].append(place)
        else:
            runs.append([place])
    if len(runs) < 2 or not x.size:
        return x.reshape(*shape)
    if isinstance(x.data, Constant) and x.data.name:
        return constant(x.data.values.reshape(x.shape).transpose(order), x.dtype, x.data.name)
    now = sorted(runs)
    sizes = [math.prod(x.shape[kept[place]] for place in run) for run in now]
    if len(runs) <= 4:
        return _permute_4d(x.reshape(*sizes), [now.index(run) for run in runs]).reshape(*shape)
    for target, run in enumerate(runs):  # one dim at a time needs only four
        if (at := now.index(run)) != target:
            folded = (sizes[:target], sizes[target:at], sizes[at : at + 1], sizes[at + 1 :])
            x = _permute_4d(x.reshape(*map(math.prod, folded)), [0, 2, 1, 3])
            now.insert(target, now.pop(at))
            sizes.insert(target, sizes.pop(at))
    return x.reshape(*shape)


def _permute_4d(x: Tensor, order: list[int]) -> Tensor:
    # ggml counts dims from the innermost, and asks where each goes, not where it comes from.
    last = x.rank - 1
    axes = [last - order.index(last - axis) if axis <= last else axis for axis in range(4)]
    shape = tuple(x.shape[dim] for dim in order)
    return call("ggml_cont", shape, call("ggml_permute", shape, x, *axes), dtype=x.dtype)


def move(x: Tensor, source: int, destination: int) -> Tensor:
    if source == destination:
        return x
    order = [dim for dim in range(x.rank) if dim != source]
    order.insert(destination, source)
    return permute(x, order)


def narrow(x: Tensor, dim: int, start: int, count: int, step: int = 1) -> Tensor:
    outer, size, inner = around(x.shape, dim)
    if count == size:
        return x
    shape, row = resized(x.shape, dim, count), inner * _FLOAT_BYTES
    strides = (row * min(step, size), row * size, row * size * outer)
    folded = (outer, count, inner)
    view = call("ggml_view_4d", folded, x, inner, count, outer, 1, *strides, row * start)
    return call("ggml_cont", folded, view, dtype=x.dtype).reshape(*shape)


def concat(parts: Sequence[Tensor], dim: int) -> Tensor:
    """ggml joins two at a time. Halving keeps the copying at n log n."""
    filled = [part for part in parts if part.shape[dim]] or [parts[0]]
    if len(filled) == 1:
        return filled[0]
    a, b = concat(filled[: len(filled) // 2], dim), concat(filled[len(filled) // 2 :], dim)
    shape = resized(a.shape, dim, a.shape[dim] + b.shape[dim])
    folded = [part.reshape(*around(part.shape, dim)) for part in (a, b)]
    return call("ggml_concat", around(shape, dim), *folded, 1, dtype=a.dtype).reshape(*shape)


def pad(x: Tensor, dim: int, before: int, after: int, value: float = 0.0) -> Tensor:
    """A negative amount crops."""
    size = x.shape[dim]
    shape = resized(x.shape, dim, size + before + after)
    kept = size + min(before, 0) + min(after, 0)
    if kept <= 0 or not x.size:
        return full(shape, value, x.dtype)
    x, before, after = narrow(x, dim, max(-before, 0), kept), max(before, 0), max(after, 0)
    if not before and not after:
        return x
    if value or math.copysign(1, value) < 0:
        left, right = (full(resized(shape, dim, n), value, x.dtype) for n in (before, after))
        return concat([left, x, right], dim)
    amounts = (0, 0, before, after, 0, 0, 0, 0)
    folded = x.reshape(*around(x.shape, dim))
    return call("ggml_pad_ext", around(shape, dim), folded, *amounts, dtype=x.dtype).reshape(*shape)


def as_indices(index: Tensor) -> Tensor:
    return index.map("ggml_cast", "GGML_TYPE_I32")


def take(x: Tensor, dim: int, index: Tensor | ArrayLike) -> Tensor:
    """`index`, of any shape, takes the place of `dim`. ggml aborts unless it is in range."""
    if not isinstance(index, Tensor):
        index = constant(np.asarray(index, np.int64), "int64")
    outer, size, inner = around(x.shape, dim)
    rows = as_indices(expand(index.reshape(index.size), (outer, index.size)))
    folded = as_stored(x).reshape(outer, size, inner)
    taken = call("ggml_get_rows", (outer, index.size, inner), folded, rows, dtype=x.dtype)
    return taken.reshape(*resized(x.shape, dim, *index.shape))


def take_from_rows(x: Tensor, index: Tensor) -> Tensor:
    """For each row of `x`, the elements that the same row of `index` names."""
    rows, count = math.prod(index.shape[:-1]), index.shape[-1]
    operands = x.reshape(rows, x.shape[-1], 1), as_indices(index.reshape(rows, count))
    return call("ggml_get_rows", (rows, count, 1), *operands, dtype=x.dtype).reshape(*index.shape)


def flip(x: Tensor, dim: int) -> Tensor:
    return take(x, dim, np.arange(x.shape[dim])[::-1]) if x.shape[dim] > 1 else x


def put(x: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """The matrix `x`, with `rows` in the places that `index` names. The last write wins."""
    if not rows.size:
        return x
    copy = x.map("ggml_cont")  # ggml_set_rows works in place
    return call("ggml_set_rows", x.shape, copy, rows, as_indices(index), dtype=x.dtype)


def add_rows(count: int, index: Tensor, rows: Tensor) -> Tensor:
    """A matrix of `count` rows, each the sum of those `rows` that `index` sends there."""
    zeros = full((count, rows.shape[1]), 0.0)
    if not rows.size:
        return zeros
    return call("ggml_get_rows_back", zeros.shape, rows, as_indices(index), zeros)
