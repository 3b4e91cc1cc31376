"""Gathers and scatters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parityfuzz.lowering.algebra import movement
from parityfuzz.lowering.algebra.dtypes import exact, operand_of, settle, tensor_of
from parityfuzz.lowering.algebra.logic import equal, greater, guarded, is_float, saturate, where
from parityfuzz.lowering.algebra.movement import along, move, narrow, permute, resized, take
from parityfuzz.lowering.algebra.quantized import as_quantized, quantized_rows
from parityfuzz.lowering.algebra.tensor import (
    EXACT,
    TOO_LARGE,
    Operand,
    Tensor,
    arange,
    broadcast_shape,
    constant,
    expand,
    full,
)
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.registry import axis, rule
from parityfuzz.lowering.rules.shapes import movedim

_OUT_OF_RANGE = "an index is out of range"


def in_range(index: Tensor, size: int, *, wraps: bool = False) -> Tensor:
    """ggml aborts on a bad index, so it gets a clamped one, and the run fails afterwards."""
    if wraps:
        index = index + greater(0, index) * size
    if index.size and not size:
        raise unsupported(_OUT_OF_RANGE)
    clamped = saturate(index, 0, size - 1)
    return guarded(clamped, abs(index - clamped), _OUT_OF_RANGE)


def _vector(x: Tensor) -> Tensor:
    return x if x.rank else x.reshape(1)


@rule("index_select")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    rows, dim = _vector(x), axis(x, dim)
    taken = take(rows, dim, in_range(_vector(index), rows.shape[dim]))
    return taken if x.rank else taken.reshape()


@rule("embedding")
def embedding(table: Tensor, index: Tensor, *_: Any) -> Tensor:
    index = in_range(index, table.shape[0])
    if stored := as_quantized(table):
        return settle(quantized_rows(stored, index, table.dtype), table.dtype)
    return take(table, 0, index)


rule("take")(lambda x, index: take(x.reshape(x.size), 0, in_range(index, x.size, wraps=True)))


def _cropped(x: Tensor, shape: Sequence[int], *, but: int = -1) -> Tensor:
    for dim, size in enumerate(shape):
        x = x if dim == but else narrow(x, dim, 0, size)
    return x


@rule("gather")
def gather(x: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    if not index.size:
        return full(index.shape, 0, x.dtype)
    x, dim, picks = _vector(x), axis(x, dim), _vector(index)
    rows = move(_cropped(x, picks.shape, but=dim), dim, x.rank - 1)
    taken = movement.take_from_rows(rows, move(in_range(picks, x.shape[dim]), dim, x.rank - 1))
    return move(taken, x.rank - 1, dim).reshape(*index.shape)


@rule("take_along_dim")
def take_along_dim(x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return gather(x.reshape(x.size), 0, index.reshape(index.size))
    dim = axis(x, dim)
    shape = broadcast_shape(resized(x.shape, dim, 1), resized(index.shape, dim, 1))
    index = in_range(index, x.shape[dim], wraps=True)
    x, index = (expand(t, resized(shape, dim, t.shape[dim])) for t in (x, index))
    return gather(x, dim, index)


class _Selection:
    """`x[indices]` as rows of a matrix: the indexed dims come first, merged into one."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        picks = {dim: index for dim, index in enumerate(_unmasked(indices)) if index is not None}
        rest = [dim for dim in range(x.rank) if dim not in picks]
        self.order = [*picks, *rest]
        self.rest = tuple(x.shape[dim] for dim in rest)
        count = math.prod(x.shape[dim] for dim in picks)
        if count > EXACT:
            raise unsupported(TOO_LARGE)
        self.matrix = permute(x, self.order).reshape(count, math.prod(self.rest))
        self.rows = constant(0.0)
        for dim, index in picks.items():
            self.rows = self.rows * x.shape[dim] + in_range(index, x.shape[dim], wraps=True)
        # The index's dims replace neighbouring indexed dims, and otherwise come first.
        at = min(picks) if max(picks) - min(picks) + 1 == len(picks) else 0
        own, end = self.rows.rank, self.rows.rank + len(rest)
        self.result_order = [*range(own, own + at), *range(own), *range(own + at, end)]


def _unmasked(indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    result: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in ("bool", "uint8"):
            result.append(index)
        elif index.known is None or not index.rank:
            raise unsupported("the shape of its result depends on the values of a mask")
        else:
            result += [constant(places, "int64") for places in index.known.nonzero()]
    return result


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


@rule("index.Tensor")
def index_(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    chosen = _Selection(x, indices)
    taken = take(chosen.matrix, 0, chosen.rows).reshape(*chosen.rows.shape, *chosen.rest)
    return permute(taken, chosen.result_order)


def _write(matrix: Tensor, index: Tensor, rows: Tensor, accumulate: bool) -> Tensor:
    index = index.reshape(index.size)
    rows = rows.reshape(index.size, matrix.shape[1])
    if not accumulate:
        return movement.put(matrix, index, rows)
    count = matrix.shape[0]
    total = matrix + movement.add_rows(count, index, rows)
    if not is_float(matrix.dtype):  # no partial sum may round
        total = total + exact(movement.add_rows(count, index, abs(rows))) * 0
    return settle(total, matrix.dtype)


@rule("index_put")
def index_put(x: Tensor, indices: Sequence[Tensor | None], new: Tensor, accumulate: bool) -> Tensor:
    mask = indices[0]
    if len(indices) == new.size == 1 and mask and mask.dtype == "bool" and not accumulate:
        mask = mask.reshape(*mask.shape, *[1] * (x.rank - mask.rank))
        return where(mask, new.reshape(), x).typed(x.dtype)
    chosen = _Selection(x, indices)
    sizes = (*chosen.rows.shape, *chosen.rest)
    new = expand(
        new.reshape(*new.shape[-len(sizes) :]), tuple(sizes[d] for d in chosen.result_order)
    )
    new = permute(new, _inverse(chosen.result_order))
    written = _write(chosen.matrix, chosen.rows, new, accumulate)
    return permute(written.reshape(*(x.shape[d] for d in chosen.order)), _inverse(chosen.order))


def _put_along(x: Tensor, dim: int, index: Tensor, new: Tensor, accumulate: bool = False) -> Tensor:
    indices = [*[None] * axis(x, dim), _vector(index)]
    return index_put(_vector(x), indices, new, accumulate).reshape(*x.shape)


rule("index_copy")(_put_along)


@rule("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    return _put_along(x, dim, index, tensor_of(value, x.dtype))


@rule("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, new: Tensor, *, alpha: float) -> Tensor:
    return _put_along(x, dim, index, new * operand_of(alpha, x.dtype), accumulate=True)


@rule("slice_scatter")
def slice_scatter(x: Tensor, new: Tensor, dim: int, start: Any, end: Any, step: int) -> Tensor:
    return _put_along(x, dim, constant(np.arange(x.shape[dim])[start:end:step], "int64"), new)


@rule("select_scatter")
def select_scatter(x: Tensor, new: Tensor, dim: int, index: int) -> Tensor:
    new = tensor_of(new, x.dtype).reshape(*resized(x.shape, axis(x, dim), 1))
    return _put_along(x, dim, constant([index], "int64"), new)


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, new: Tensor, offset: int, first: int, second: int) -> Tensor:
    steps = np.arange(new.shape[-1])
    places = [constant(steps + max(start, 0), "int64") for start in (-offset, offset)]
    x = movedim(x, [first, second], [-2, -1])
    written = index_put(x, [*[None] * (x.rank - 2), *places], tensor_of(new, x.dtype), False)
    return movedim(written, [-2, -1], [first, second])


@rule("diag_embed")
def diag_embed(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    size = x.shape[-1] + abs(offset)
    zeros = full((*x.shape[:-1], size, size), 0, x.dtype)
    return movedim(diagonal_scatter(zeros, x, offset, -2, -1), [-2, -1], [first, second])


@rule("scatter.src scatter.value")
def scatter(x: Tensor, dim: int, index: Tensor, new: Operand, accumulate: bool = False) -> Tensor:
    if not index.size:
        return x
    if x.size > EXACT:
        raise unsupported(TOO_LARGE)
    index, dim = _vector(index), axis(x, dim)
    places = constant(0.0)
    for each, size in enumerate(_vector(x).shape):
        own = along(arange(index.shape[each]), each, index.rank)
        places = places * size + (in_range(index, size) if each == dim else own)
    if isinstance(new, Tensor):
        new = _cropped(_vector(new), index.shape)
    new = expand(tensor_of(new, x.dtype), index.shape)
    return _write(x.reshape(x.size, 1), places, new, accumulate).reshape(*x.shape)


rule("scatter_add")(lambda x, dim, index, new: scatter(x, dim, index, new, accumulate=True))


@rule("one_hot")
def one_hot(x: Tensor, classes: int) -> Tensor:
    if classes < 0:
        raise unsupported("the shape of its result depends on the values: give num_classes")
    return equal(in_range(x, classes).reshape(*x.shape, 1), arange(classes)).typed("int64")
