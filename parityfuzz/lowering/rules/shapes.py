"""Reshapes, permutations, slices and joins."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parityfuzz.lowering.algebra import movement
from parityfuzz.lowering.algebra.dtypes import cast, result_type
from parityfuzz.lowering.algebra.logic import greater, where
from parityfuzz.lowering.algebra.movement import concat, move, narrow, resized, take
from parityfuzz.lowering.algebra.tensor import Tensor, arange, expand
from parityfuzz.lowering.rules.registry import axes, axis, each, rule


def _resolved(sizes: Sequence[int], total: int) -> list[int]:
    return [total // -math.prod(sizes) if size == -1 else size for size in sizes]


rule("view view_copy reshape _unsafe_view")(lambda x, sizes: x.reshape(*_resolved(sizes, x.size)))
rule("view_as reshape_as")(lambda x, other: x.reshape(*other.shape))
rule("ravel")(lambda x: x.reshape(x.size))


@rule("flatten.using_ints")
def flatten(x: Tensor, first: int, last: int) -> Tensor:
    first, end = axis(x, first), axis(x, last) + 1
    return x.reshape(*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])


@rule("unflatten.int")
def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    return x.reshape(*resized(x.shape, axis(x, dim), *_resolved(sizes, x.shape[dim])))


@rule("squeeze squeeze.dim squeeze.dims squeeze_copy squeeze_copy.dim squeeze_copy.dims")
def squeeze(x: Tensor, dims: int | list[int] | None = None) -> Tensor:
    dropped = [] if dims == [] else axes(x, dims)
    return x.reshape(*(n for dim, n in enumerate(x.shape) if n != 1 or dim not in dropped))


@rule("unsqueeze unsqueeze_copy")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    dim %= x.rank + 1
    return x.reshape(*x.shape[:dim], 1, *x.shape[dim:])


@rule("permute permute_copy")
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return movement.permute(x, [axis(x, dim) for dim in dims])


@rule("transpose.int transpose_copy.int swapaxes swapdims")
def transpose(x: Tensor, a: int, b: int) -> Tensor:
    swap = {axis(x, a): axis(x, b), axis(x, b): axis(x, a)}
    return movement.permute(x, [swap.get(dim, dim) for dim in range(x.rank)])


rule("t t_copy numpy_T")(lambda x: movement.permute(x, range(x.rank)[::-1]))
rule("mT")(lambda x: transpose(x, -1, -2))


@rule("movedim.int movedim.intlist moveaxis.int moveaxis.intlist")
def movedim(x: Tensor, sources: int | list[int], destinations: int | list[int]) -> Tensor:
    pairs = zip(each(sources, 1), each(destinations, 1), strict=True)
    placed = {axis(x, to): axis(x, source) for source, to in pairs}
    rest = (dim for dim in range(x.rank) if dim not in placed.values())
    return movement.permute(x, [placed[d] if d in placed else next(rest) for d in range(x.rank)])


@rule("expand expand_copy broadcast_to")
def expand_to(x: Tensor, sizes: Sequence[int], **_: Any) -> Tensor:
    own = (1,) * (len(sizes) - x.rank) + x.shape
    return expand(x, tuple(a if b == -1 else b for a, b in zip(own, sizes, strict=True)))


rule("expand_as")(lambda x, other: expand(x, other.shape))


@rule("repeat tile")
def repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    own = (1,) * (len(counts) - x.rank) + x.shape
    pairs = list(zip([1] * (x.rank - len(counts)) + list(counts), own, strict=True))
    spaced = x.reshape(*itertools.chain(*((1, size) for size in own)))
    return expand(spaced, tuple(itertools.chain(*pairs))).reshape(*map(math.prod, pairs))


@rule("repeat_interleave.self_int")
def repeat_interleave(x: Tensor, count: int, dim: int | None, **_: Any) -> Tensor:
    x, dim = (x.reshape(x.size), 0) if dim is None else (x, axis(x, dim))
    size = x.shape[dim]
    grown = expand(unsqueeze(x, dim + 1), resized(x.shape, dim, size, count))
    return grown.reshape(*resized(x.shape, dim, size * count))


@rule("slice.Tensor slice_copy.Tensor")
def slice_(x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    picked = range(x.shape[dim])[start:end:step]
    return narrow(x, axis(x, dim), picked.start, len(picked), step)


@rule("narrow narrow_copy")
def narrow_(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    return narrow(x, axis(x, dim), start + x.shape[dim] if start < 0 else start, length)


@rule("select.int select_copy.int")
def select(x: Tensor, dim: int, index: int) -> Tensor:
    return narrow_(x, dim, index, 1).reshape(*resized(x.shape, axis(x, dim)))


@rule("unbind.int unbind_copy.int")
def unbind(x: Tensor, dim: int) -> list[Tensor]:
    return [select(x, dim, index) for index in range(x.shape[dim])]


@rule("split_with_sizes split_with_sizes_copy split.sizes")
def split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int) -> list[Tensor]:
    starts = itertools.accumulate(sizes, initial=0)
    return [narrow_(x, dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@rule("split.Tensor split_copy.Tensor")
def split(x: Tensor, size: int, dim: int) -> list[Tensor]:
    starts = range(0, x.shape[dim], max(size, 1)) or [0]
    return [slice_(x, dim, start, start + size, 1) for start in starts]


@rule("chunk")
def chunk(x: Tensor, count: int, dim: int) -> list[Tensor]:
    return split(x, -(-x.shape[dim] // count), dim) if x.shape[dim] else [x] * count


@rule("tensor_split.sections")
def split_evenly(x: Tensor, count: int, dim: int) -> list[Tensor]:
    size, longer = divmod(x.shape[dim], count)
    return split_with_sizes(x, [size + (index < longer) for index in range(count)], dim)


@rule("tensor_split.indices")
def split_at(x: Tensor, cuts: Sequence[int], dim: int) -> list[Tensor]:
    return [slice_(x, dim, start, end, 1) for start, end in itertools.pairwise([0, *cuts, None])]


@rule("cat concat concatenate")
def cat(parts: Sequence[Tensor], dim: int) -> Tensor:
    dtype = result_type(*parts)
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]  # torch skips these
    return concat([cast(part, dtype) for part in parts], axis(parts[0], dim))


rule("stack")(lambda parts, dim: cat([unsqueeze(part, dim) for part in parts], dim))


@rule("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in axes(x, dims) if dims else ():
        x = movement.flip(x, dim)
    return x


@rule("rot90")
def rot90(x: Tensor, turns: int, dims: Sequence[int]) -> Tensor:
    x = flip(x, [[], dims[1:], dims, dims[:1]][turns % 4])
    return transpose(x, *dims) if turns % 2 else x


@rule("roll")
def roll(x: Tensor, shifts: int | list[int], dims: int | list[int]) -> Tensor:
    if dims == []:
        return roll(x.reshape(x.size), shifts, 0).reshape(*x.shape)
    for shift, dim in zip(each(shifts, 1), each(dims, 1), strict=True):
        if x.size > 1:
            tail = shift % x.shape[dim]
            x = concat(split_with_sizes(x, [x.shape[dim] - tail, tail], dim)[::-1], axis(x, dim))
    return x


@rule("unfold unfold_copy")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.rank:
        return narrow(x.reshape(1), 0, 0, size)
    windows = np.arange(0, x.shape[dim] - size + 1, step)[:, None] + np.arange(size)
    return move(take(x, axis(x, dim), windows), axis(x, dim) + 1, x.rank)


@rule("diagonal diagonal_copy")
def diagonal(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x = movedim(x, [first, second], [-2, -1])
    *batch, rows, columns = x.shape
    picks = np.arange(rows * columns).reshape(rows, columns).diagonal(offset)
    return take(x.reshape(*batch, rows * columns), len(batch), picks)


@rule("im2col")
def im2col(x: Tensor, *attributes: Sequence[int]) -> Tensor:
    *batch, channels = x.shape[:-2]
    x = x.reshape(math.prod(batch), *x.shape[-3:])
    for kernel, dilation, padding, stride in zip(*(each(a, 2) for a in attributes), strict=True):
        x = unfold(movement.pad(x, 2, padding, padding), 2, (kernel - 1) * dilation + 1, stride)
        x = move(slice_(x, -1, None, None, dilation), 2, x.rank - 2)
    _, _, rows, height, columns, width = x.shape
    x = movement.permute(x, (0, 1, 3, 5, 2, 4))
    return x.reshape(*batch, channels * height * width, rows * columns)


def above_diagonal(rows: int, columns: int, offset: int) -> Tensor:
    return greater(arange(columns) - arange(rows).reshape(rows, 1), offset)


@rule("tril")
def tril(x: Tensor, offset: int) -> Tensor:
    return where(above_diagonal(x.shape[-2], x.shape[-1], offset), 0, x).typed(x.dtype)


@rule("triu")
def triu(x: Tensor, offset: int) -> Tensor:
    return where(above_diagonal(x.shape[-2], x.shape[-1], offset - 1), x, 0).typed(x.dtype)


def _regroup(x: Tensor, sizes: Sequence[int], order: Sequence[int], *merged: int) -> Tensor:
    batch = x.shape[:-3]
    x = movement.permute(x.reshape(math.prod(batch), *sizes), [0, *(dim + 1 for dim in order)])
    return x.reshape(*batch, *merged)


@rule("pixel_shuffle")
def pixel_shuffle(x: Tensor, r: int) -> Tensor:
    c, h, w = x.shape[-3] // r**2, *x.shape[-2:]
    return _regroup(x, (c, r, r, h, w), (0, 3, 1, 4, 2), c, h * r, w * r)


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, r: int) -> Tensor:
    c, h, w = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    return _regroup(x, (c, h, r, w, r), (0, 2, 4, 1, 3), c * r * r, h, w)


@rule("channel_shuffle")
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return transpose(unflatten(x, 1, (groups, x.shape[1] // groups)), 1, 2).reshape(*x.shape)
