"""Ops that make, move, index or order elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def reshape(x: Any, shape: Any) -> Any:
    inherited = ((1,) * len(shape) + x.shape)[x.ndim :]  # a 0 copies a size, counted from the right
    return np.reshape(x, [size or other for size, other in zip(shape, inherited, strict=True)])


def squeeze(x: Any, axes: Any = None) -> Any:
    return np.squeeze(x, None if axes is None else tuple(a for a in axes if x.shape[a] == 1))


def concat(values: Any, axis: int, interleave: bool = False) -> Any:
    joined = np.concatenate([np.atleast_1d(value) for value in values], axis)
    return np.stack(values, axis % joined.ndim + 1).reshape(joined.shape) if interleave else joined


def split(x: Any, axis: int, num_splits: Any = None, split_sizes: Any = None) -> Any:
    cuts = int(num_splits) if split_sizes is None else np.cumsum(split_sizes)[:-1]
    return np.split(x, cuts, axis)


def slices(
    begin: Any,
    end: Any,
    stride: Any = None,
    begin_mask: Any = None,
    end_mask: Any = None,
    squeeze_mask: Any = None,
) -> Any:
    index: list[Any] = []
    for i in range(len(begin)):
        start = None if begin_mask is not None and begin_mask[i] else begin[i]
        stop = None if end_mask is not None and end_mask[i] else end[i]
        if squeeze_mask is not None and squeeze_mask[i]:
            index.append(start or 0)
        else:
            index.append(slice(start, stop, None if stride is None else stride[i]))
    return tuple(index)


def slice_by_size(x: Any, begin: Any, size: Any) -> Any:
    rest = x[tuple(slice(start, None) for start in begin)]
    return rest[tuple(slice(None if length == -1 else length) for length in size)]


def slice_update(x: Any, update: Any, **where: Any) -> Any:
    result, index = x.copy(), slices(**where)
    if result[index].shape != update.shape:
        raise ValueError("the update's shape is not that of the slice")
    result[index] = update
    return result


def pad(x: Any, pad: Any, mode: str = "constant", constant_val: Any = 0) -> Any:
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + np.reshape(pad, (-1, 2)).tolist()
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val)
    if np.any(np.max(widths, 1) > np.array(x.shape) - (mode == "reflect")):
        raise ValueError(f"pad reaches further than its mode {mode} allows")
    return np.pad(x, widths, "reflect" if mode == "reflect" else "edge")


def band_part(x: Any, lower: int = -1, upper: int = -1) -> Any:
    m, n = np.indices(x.shape[-2:])
    band = ((lower < 0) | (m - n <= lower)) & ((upper < 0) | (n - m <= upper))
    return band * x  # so NaN and infinity outside the band give NaN


def one_hot(
    indices: Any, one_hot_vector_size: int, axis: int = -1, on_value: Any = 1, off_value: Any = 0
) -> Any:
    hot = np.expand_dims(indices, -1) == np.arange(one_hot_vector_size)
    return np.moveaxis(np.where(hot, on_value, off_value), -1, axis)


def pixel_shuffle(x: Any, upscale_factor: int) -> Any:
    (n, _, h, w), f = x.shape, upscale_factor
    return x.reshape(n, -1, f, f, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, h * f, w * f)


def pixel_unshuffle(x: Any, downscale_factor: int) -> Any:
    (n, c, h, w), f = x.shape, downscale_factor
    blocks = x.reshape(n, c, h // f, f, w // f, f)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(n, -1, h // f, w // f)


def in_bounds(indices: Any, validate_indices: Any) -> Any:
    """The ops that have `validate_indices`, those of iOS 17, take no negative index."""
    if validate_indices is not None and np.any(indices < 0):
        raise IndexError("a negative index is out of bounds from iOS17 on")
    return indices


def gather(
    x: Any, indices: Any, axis: int = 0, batch_dims: int = 0, validate_indices: Any = None
) -> Any:
    if batch_dims:
        inner = axis % x.ndim - 1, batch_dims - 1, validate_indices
        return np.stack([gather(a, b, *inner) for a, b in zip(x, indices, strict=True)])
    return np.take(x, in_bounds(indices, validate_indices), axis)


def gather_nd(x: Any, indices: Any, batch_dims: int = 0, validate_indices: Any = None) -> Any:
    if batch_dims:
        inner = batch_dims - 1, validate_indices
        return np.stack([gather_nd(a, b, *inner) for a, b in zip(x, indices, strict=True)])
    return x[tuple(np.moveaxis(in_bounds(indices, validate_indices), -1, 0))]


def along_axis(indices: Any, axis: int, validate_indices: Any) -> Any:
    index = list(np.indices(indices.shape, sparse=True))
    index[axis] = in_bounds(indices, validate_indices)
    return tuple(index)


def scattered(data: Any, index: Any, updates: Any, mode: str) -> Any:
    if not np.ndim(data):
        raise NotImplementedError("MIL does not specify a scatter into a scalar")
    if data[index].shape != np.shape(updates):
        raise ValueError("the shape of a scatter's updates is not that of the indexed elements")
    result = data.copy()
    if mode == "update":
        result[index] = updates
    else:
        names = {"sub": "subtract", "mul": "multiply", "div": "divide"}
        names |= {"add": "add", "max": "maximum", "min": "minimum"}
        getattr(np, names[mode]).at(result, index, updates)
    return result


def scatter(
    data: Any, indices: Any, updates: Any, axis: int, mode: str, validate_indices: Any = None
) -> Any:
    index = (slice(None),) * (axis % data.ndim) + (in_bounds(indices, validate_indices),)
    return scattered(data, index, updates, mode)


def scatter_nd(
    data: Any, indices: Any, updates: Any, mode: str, validate_indices: Any = None
) -> Any:
    index = tuple(np.moveaxis(in_bounds(indices, validate_indices), -1, 0))
    return scattered(data, index, updates, mode)


def argsort(x: Any, axis: int = -1, ascending: bool = False) -> Any:
    if ascending:
        return np.argsort(x, axis, stable=True)
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)


def topk(
    x: Any,
    k: int = 1,
    axis: int = -1,
    ascending: bool = False,
    sort: bool = True,
    return_indices: bool = True,
    output_indices_dtype: str = "int32",
) -> Any:
    indices = np.take(argsort(x, axis, ascending), range(x.shape[axis] if k == -1 else k), axis)
    if not sort and indices.shape[axis] > 1:
        raise NotImplementedError("MIL does not specify the order of an unsorted topk")
    values = np.take_along_axis(x, indices, axis)
    return [values, indices] if return_indices else values


OPS: dict[str, Callable[..., Any]] = {
    "argsort": argsort,
    "band_part": band_part,
    "concat": concat,
    "crop": lambda x, crop_height, crop_width: x[
        ...,
        crop_height[0] : x.shape[-2] - crop_height[1],
        crop_width[0] : x.shape[-1] - crop_width[1],
    ],
    "expand_dims": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "fill": lambda shape, value=0.0: np.full(shape, value),
    "fill_like": lambda ref_tensor, value=0.0: np.full(ref_tensor.shape, value),
    "flatten2d": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "gather": gather,
    "gather_along_axis": lambda x, indices, axis=0, validate_indices=None: x[
        along_axis(indices, axis, validate_indices)
    ],
    "gather_nd": gather_nd,
    "identity": lambda x: x,
    "non_zero": lambda x: np.argwhere(x),
    "one_hot": one_hot,
    "pad": pad,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "range_1d": lambda start, end, step: np.arange(start, end, step),
    "reshape": reshape,
    "reverse": lambda x, axes=None: np.flip(x, None if axes is None else tuple(axes)),
    "scatter": scatter,
    "scatter_along_axis": lambda data, indices, updates, axis, mode, validate_indices=None: (
        scattered(data, along_axis(indices, axis, validate_indices), updates, mode)
    ),
    "scatter_nd": scatter_nd,
    "shape": lambda x: np.array(x.shape),
    "slice_by_index": lambda x, **where: x[slices(**where)],
    "slice_by_size": slice_by_size,
    "slice_update": slice_update,
    "split": split,
    "squeeze": squeeze,
    "stack": lambda values, axis: np.stack(values, axis),
    "tile": lambda x, reps: np.tile(x, reps),
    "topk": topk,
    "transpose": lambda x, perm: np.transpose(x, perm),
}
