"""What the rules call where jax.numpy has no function of torch's meaning.

Scripts quote these functions: they may use `jax`, `jnp`, `lax`, `np` and each other, nothing else.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax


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


def held(x: Any, where: Any) -> Any:
    """`x`, with no gradient at those places, not even a NaN from 0 times infinity."""
    return jnp.where(where, lax.stop_gradient(x), x)


def held_at_zero(x: Any) -> Any:
    return held(x, x == 0)


def running(scan: Any, x: Any, axis: int) -> Any:
    """A running extreme, and the last position at which it stood."""
    axis %= x.ndim
    values = scan(x.astype(jnp.uint8) if x.dtype == bool else x, axis).astype(x.dtype)
    positions = jnp.where((x == values) | (x != x), jnp.indices(x.shape)[axis], 0)
    return values, lax.cummax(positions, axis)


def ranked(x: Any, axis: int, ranks: Any) -> Any:
    order = jnp.take(jnp.argsort(x, axis).astype(int), ranks, axis)
    return jnp.take_along_axis(x, order, axis), order


def top(x: Any, k: int, axis: int) -> Any:
    values, positions = lax.top_k(x.swapaxes(axis, -1), k)
    return values.swapaxes(axis, -1), positions.swapaxes(axis, -1).astype(int)


def pick(x: Any, axis: int, rank: Any, shape: Any) -> Any:
    """The value of a rank, and its position. None is the median, which any NaN takes over."""
    values, order = ranked(x, axis, np.array([(x.shape[axis] - 1) // 2 if rank is None else rank]))
    if rank is None:
        order = jnp.where(
            jnp.any(x != x, axis, keepdims=True), jnp.argmax(x != x, axis, keepdims=True), order
        )
        values = jnp.take_along_axis(x, order, axis)
    return values.reshape(shape), order.reshape(shape)


def scatter(x: Any, axis: int, index: Any, source: Any, how: str, include_self: bool = True) -> Any:
    grid: list[Any] = list(jnp.indices(index.shape, sparse=True))
    grid[axis] = index
    where = tuple(grid)
    source = source[tuple(map(slice, index.shape))] if source.ndim else source
    if how == "mean":
        counts = jnp.full(x.shape, include_self, x.dtype).at[where].add(1)
        return scatter(x, axis, index, source, "add", include_self) / jnp.maximum(counts, 1)
    if not include_self:  # any one of the updates is neutral for max and min
        x = x.at[where].set({"add": x.dtype.type(0), "mul": x.dtype.type(1)}.get(how, source))
    return getattr(x.at[where], how)(source)


def masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = jnp.broadcast_arrays(x, mask)
    return jnp.where(mask, source.ravel()[jnp.cumsum(mask) - 1].reshape(x.shape), x)


def unfold(x: Any, axis: int, size: int, step: int) -> Any:
    starts = np.arange(0, x.shape[axis] - size + 1, step)
    return jnp.moveaxis(jnp.take(x, starts[:, None] + np.arange(size), axis), axis % x.ndim + 1, -1)


def diag_embed(x: Any, offset: int, first: int, second: int) -> Any:
    steps, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    square = jnp.zeros((*x.shape[:-1], side, side), x.dtype)
    square = square.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(x)
    return jnp.moveaxis(square, (-2, -1), (first, second))


def pixel_shuffle(x: Any, f: int) -> Any:
    *batch, c, h, w = x.shape
    blocks = jnp.moveaxis(x.reshape(*batch, c // f**2, f, f, h, w), (-4, -3), (-3, -1))
    return blocks.reshape(*batch, c // f**2, h * f, w * f)


def pixel_unshuffle(x: Any, f: int) -> Any:
    *batch, c, h, w = x.shape
    blocks = jnp.moveaxis(x.reshape(*batch, c, h // f, f, w // f, f), (-3, -1), (-4, -3))
    return blocks.reshape(*batch, c * f**2, h // f, w // f)
