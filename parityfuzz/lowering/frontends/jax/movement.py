"""Primitives that rearrange, pad, gather and update."""

from collections.abc import Sequence
from typing import Any

import torch

from parityfuzz.lowering.frontends.jax.recorder import Aten, Ints, primitive
from parityfuzz.lowering.source import Use


@primitive("reshape")
def _reshape(aten: Aten, x: Use, dimensions: Ints | None, **_: Any) -> Use:
    x = x if dimensions is None else aten("permute", x, dimensions)
    return aten("reshape", x, aten.result_shape)


def _placed(aten: Aten, x: Use, shape: Ints, dims: Ints, rank: int) -> Use:
    """`x` with its dims at `dims`, which ascend, among others of size 1."""
    sizes = dict(zip(dims, shape, strict=True))
    return aten("reshape", x, [sizes.get(dim, 1) for dim in range(rank)])


@primitive("broadcast_in_dim")
def _broadcast(aten: Aten, x: Use, shape: Ints, broadcast_dimensions: Ints, **_: Any) -> Use:
    order = sorted(range(len(aten.shape())), key=broadcast_dimensions.__getitem__)
    x, sizes = aten("permute", x, order), [aten.shape()[dim] for dim in order]
    return aten("expand", _placed(aten, x, sizes, sorted(broadcast_dimensions), len(shape)), shape)


@primitive("iota")
def _iota(aten: Aten, shape: Ints, dimension: int, **_: Any) -> Use:
    size = shape[dimension]
    return aten(
        "expand", _placed(aten, aten("arange", size), [size], [dimension], len(shape)), shape
    )


@primitive("slice")
def _slice(aten: Aten, x: Use, start_indices: Ints, limit_indices: Ints, strides: Any) -> Use:
    for dim, (start, end) in enumerate(zip(start_indices, limit_indices, strict=True)):
        x = aten("slice.Tensor", x, dim, start, end, strides[dim] if strides else 1)
    return x


@primitive("dynamic_slice")
def _dynamic_slice(aten: Aten, x: Use, *starts: Use, slice_sizes: Ints) -> Use:
    for dim, (size, count) in enumerate(zip(aten.shape(), slice_sizes, strict=True)):
        if count != size:
            start = aten("clamp", aten("to.dtype", starts[dim], torch.int64), 0, size - count)
            x = aten("index_select", x, dim, aten("add.Tensor", aten("arange", count), start))
    return x


def _window(aten: Aten, update: Use, sizes: Ints, starts: dict[int, Use]) -> tuple[Use, Use, Use]:
    """`update` spread to the operand's shape, a mask of its place, and whether it fits there."""
    shape = aten.shape()
    update = aten("reshape", update, sizes)
    inside = fits = aten("ones", (), torch.bool)
    for dim, (size, count) in enumerate(zip(shape, sizes, strict=True)):
        wanted = aten("to.dtype", starts.get(dim) or aten("zeros", ()), torch.int64)
        start = aten("clamp", wanted, 0, size - count)
        fits = aten("logical_and", fits, aten("eq.Tensor", wanted, start))
        if count != size:
            offsets = aten("sub.Tensor", aten("arange", size), start)
            nearest = aten("clamp", offsets, 0, count - 1)
            update = aten("index_select", update, dim, nearest)
            along = _placed(aten, aten("eq.Tensor", offsets, nearest), [size], [dim], len(shape))
            inside = aten("logical_and", inside, along)
    return update, inside, fits


@primitive("dynamic_update_slice")
def _dynamic_update_slice(aten: Aten, x: Use, update: Use, *starts: Use) -> Use:
    if 0 in aten.shape(1):
        return x
    update, inside, _ = _window(aten, update, aten.shape(1), dict(enumerate(starts)))
    return aten("where.self", inside, update, x)


@primitive("scatter scatter-add scatter-sub scatter-mul")
def _scatter(
    aten: Aten, x: Use, index: Use, update: Use, dimension_numbers: Any, mode: Any, **_: Any
) -> Use:
    """`x.at[...]` with integers and slices."""
    numbers, sides = dimension_numbers, iter(aten.shape(2))
    if len(aten.shape(1)) != 1:
        raise aten.unsupported("it writes to several windows, as an array index or a step does")
    if 0 in aten.shape(2):
        return x
    inserted = numbers.inserted_window_dims
    sizes = [1 if dim in inserted else next(sides) for dim in range(len(aten.shape()))]
    dims = enumerate(numbers.scatter_dims_to_operand_dims)
    starts = {dim: aten("select.int", index, 0, position) for position, dim in dims}
    update, inside, fits = _window(aten, update, sizes, starts)
    if combine := aten.equation.primitive.name.partition("-")[2]:
        update = aten(f"{combine}.Tensor", x, update)
    if mode.name == "FILL_OR_DROP":
        inside = aten("logical_and", inside, fits)
    return aten("where.self", inside, update, x)


@primitive("split")
def _split(aten: Aten, x: Use, sizes: Ints, axis: int) -> list[Use]:
    return [aten("narrow", x, axis, int(sum(sizes[:i])), int(n)) for i, n in enumerate(sizes)]


@primitive("unstack")
def _unstack(aten: Aten, x: Use, axis: int) -> list[Use]:
    return [aten("select.int", x, axis, index) for index in range(aten.shape()[axis])]


def pad_dims(aten: Aten, x: Use, pads: Sequence[Ints], value: float = 0) -> Use:
    """Pad the last dims. Each has its own amounts before and after, as SAME padding needs."""
    return aten("constant_pad_nd", x, [int(n) for pair in reversed(pads) for n in pair], value)


def spaced(aten: Aten, x: Use, shape: Ints, gaps: Ints, value: float = 0) -> Use:
    """Insert `gaps[dim]` elements between the neighbours along each dim."""
    sizes = list(shape)
    for dim, gap in enumerate(gaps):
        if gap and sizes[dim]:
            after = [(0, 0)] * (len(sizes) - dim - 1)
            x = pad_dims(aten, aten("unsqueeze", x, dim + 1), [(0, gap), *after], value)
            sizes[dim] = sizes[dim] * (gap + 1) - gap
            x = aten("narrow", aten("flatten.using_ints", x, dim, dim + 1), dim, 0, sizes[dim])
    return x


@primitive("pad")
def _pad(aten: Aten, x: Use, value: Use, padding_config: Sequence[Ints]) -> Use:
    def padded(use: Use) -> Use:
        use = spaced(aten, use, aten.shape(), [gap for _, _, gap in padding_config])
        grown = pad_dims(aten, use, [(max(a, 0), max(b, 0)) for a, b, _ in padding_config])
        return pad_dims(aten, grown, [(min(a, 0), min(b, 0)) for a, b, _ in padding_config])

    fill = getattr(aten.equation.invars[1], "val", None)
    if fill is not None and fill == 0:
        return padded(x)
    inside = padded(aten("ones_like", x, torch.bool))
    return aten("where.self", inside, padded(x), value)


@primitive("gather")
def _gather(aten: Aten, x: Use, starts: Use, dimension_numbers: Any, **params: Any) -> Use:
    numbers, sizes, shape = dimension_numbers, params["slice_sizes"], aten.shape()
    batch = aten.shape(1)[:-1]
    if not numbers.start_index_map or any(sizes[dim] != 1 for dim in numbers.start_index_map):
        raise aten.unsupported("it takes slices, not single elements, along an indexed dim")
    indices, inside = [], aten("ones", batch, torch.bool)
    for position, dim in enumerate(numbers.start_index_map):
        start = aten("to.dtype", aten("select.int", starts, -1, position), torch.int64)
        indices.append(aten("clamp", start, 0, shape[dim] - 1))
        inside = aten("logical_and", inside, aten("eq.Tensor", start, indices[-1]))
    indices += [_iota(aten, batch, dim) for dim in numbers.start_indices_batching_dims]
    indexed = [*numbers.start_index_map, *numbers.operand_batching_dims]
    rest = [dim for dim in range(len(shape)) if dim not in indexed]
    for dim in rest:
        x = aten("narrow", x, dim, 0, sizes[dim])
    result = aten("index.Tensor", aten("permute", x, indexed + rest), indices)
    if params["mode"].name == "FILL_OR_DROP":
        inside = aten("reshape", inside, [*batch, *[1] * len(rest)])
        fill = params["fill_value"]
        result = aten("where.ScalarOther", inside, result, getattr(fill, "item", lambda: fill)())
    result = aten("reshape", result, [*batch, *(aten.result_shape[d] for d in numbers.offset_dims)])
    return aten(
        "movedim.intlist", result, range(len(batch), len(aten.result_shape)), numbers.offset_dims
    )
