"""What the rules call where jax.numpy has no function of torch's meaning.

Scripts quote these functions: they may use `jax`, `jnp`, `lax`, `np` and each other, nothing else.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax


def overlay(old: Any, old_place: Any, new: Any, new_place: Any) -> Any:
    """`old`, after `new` was written to their storage. A place is an offset and strides."""
    read, written = addresses(old.shape, *old_place), addresses(new.shape, *new_place)
    position = np.full(max(read.max(), written.max()) + 1, -1)
    position[written.ravel()] = np.arange(new.size)
    return jnp.where(position[read] >= 0, jnp.ravel(new)[position[read]], old)


def addresses(shape: Any, offset: int, strides: Any) -> Any:
    return offset + np.tensordot(np.array(strides, int), np.indices(shape), 1)


def per_channel(values: Any, x: Any) -> Any:
    return values.reshape((-1,) + (1,) * (x.ndim - 2) if x.ndim else ())


def integer_power(base: Any, exponent: Any) -> Any:
    result = jnp.ones(jnp.broadcast_shapes(base.shape, exponent.shape), base.dtype)
    square = base
    for bit in range(np.iinfo(exponent.dtype).bits):
        result, square = jnp.where((exponent >> bit) & 1, result * square, result), square * square
    return jnp.where((exponent < 0) & (jnp.abs(base) != 1), 0, result)


def clamp_first(x: Any, low: float, high: float) -> Any:
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def lerp(start: Any, end: Any, weight: Any) -> Any:
    span = end - start
    return jnp.where(jnp.abs(weight) < 0.5, start + weight * span, end - span * (1 - weight))


def softplus(x: Any, beta: Any, threshold: Any) -> Any:
    is_linear = x * beta > threshold
    return jnp.where(is_linear, x, jnp.log1p(jnp.exp(held(x, is_linear) * beta)) / beta)


def elu(x: Any, alpha: Any, input_scale: Any) -> Any:
    return jnp.where(x > 0, x, alpha * jnp.expm1(held(x, x > 0) * input_scale))


def replace_non_finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    return jnp.where(
        jnp.isnan(x), nan, jnp.where(jnp.isinf(x), jnp.where(x > 0, posinf, neginf), x)
    )


def variance(x: Any, correction: float, axis: Any, keepdims: bool = False) -> Any:
    squares = jnp.square(x - jnp.mean(x, axis, keepdims=True))
    count = np.prod(x.shape if axis is None else np.take(x.shape, axis)).item()
    return jnp.sum(squares, axis, keepdims=keepdims) / max(count - correction, 0)


def held(x: Any, where: Any) -> Any:
    """`x`, with no gradient at those places, not even a NaN from 0 times infinity."""
    return jnp.where(where, lax.stop_gradient(x), x)


def deviation(squared: Any) -> Any:
    return jnp.sqrt(held(squared, squared == 0))


def running(scan: Any, x: Any, axis: int) -> Any:
    """A running extreme, and the last position at which it stood."""
    axis %= x.ndim
    values = scan(x.astype(jnp.uint8) if x.dtype == bool else x, axis).astype(x.dtype)
    positions = jnp.where((x == values) | (x != x), jnp.indices(x.shape)[axis], 0)
    return values, lax.cummax(positions, axis)


def ranked(x: Any, axis: int, descending: bool, ranks: Any = None) -> Any:
    order = jnp.argsort(x, axis, stable=True, descending=descending).astype(int)
    order = order if ranks is None else jnp.take(order, ranks, axis)
    return jnp.take_along_axis(x, order, axis), order


def pick(x: Any, axis: int, rank: Any, shape: Any) -> Any:
    """The value of a rank, and its position. None is the median, which any NaN takes over."""
    values, order = ranked(
        x, axis, False, np.array([(x.shape[axis] - 1) // 2 if rank is None else rank])
    )
    if rank is None:
        order = jnp.where(
            jnp.any(x != x, axis, keepdims=True), jnp.argmax(x != x, axis, keepdims=True), order
        )
        values = jnp.take_along_axis(x, order, axis)
    return values.reshape(shape), order.reshape(shape)


def along(index: Any, axis: int) -> Any:
    grid: list[Any] = list(np.indices(index.shape, sparse=True))
    grid[axis] = index
    return tuple(grid)


def take_along_dim(x: Any, indices: Any, axis: Any) -> Any:
    return jnp.take_along_axis(x, jnp.ravel(indices) if axis is None else indices, axis)


def scatter(x: Any, axis: int, index: Any, source: Any, how: str, include_self: bool = True) -> Any:
    where = along(index, axis)
    source = source[tuple(map(slice, index.shape))] if source.ndim else source
    if not include_self:  # any one of the updates is neutral for max and min
        x = x.at[where].set({"add": x.dtype.type(0), "mul": x.dtype.type(1)}.get(how, source))
    return getattr(x.at[where], how)(source)


def unfold(x: Any, axis: int, size: int, step: int) -> Any:
    starts = np.arange(0, x.shape[axis] - size + 1, step)
    return jnp.moveaxis(jnp.take(x, starts[:, None] + np.arange(size), axis), axis % x.ndim + 1, -1)


def diag_embed(x: Any, offset: int, first: int, second: int) -> Any:
    steps, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    square = jnp.zeros((*x.shape[:-1], side, side), x.dtype)
    square = square.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(x)
    return jnp.moveaxis(square, (-2, -1), (first, second))


def diagonal_scatter(x: Any, source: Any, offset: int, first: int, second: int) -> Any:
    places = np.arange(x.size).reshape(x.shape).diagonal(offset, first, second)
    return jnp.ravel(x).at[places].set(source).reshape(x.shape)


def pixel_shuffle(x: Any, f: int) -> Any:
    *batch, c, h, w = x.shape
    blocks = jnp.moveaxis(x.reshape(*batch, c // f**2, f, f, h, w), (-4, -3), (-3, -1))
    return blocks.reshape(*batch, c // f**2, h * f, w * f)


def pixel_unshuffle(x: Any, f: int) -> Any:
    *batch, c, h, w = x.shape
    blocks = jnp.moveaxis(x.reshape(*batch, c, h // f, f, w // f, f), (-3, -1), (-4, -3))
    return blocks.reshape(*batch, c * f**2, h // f, w // f)
