"""What the rules for layers call. Scripts quote these functions, as they do those of `library`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from parityfuzz.emit.jax.library import held, per_channel


def conv(
    x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    if x.ndim < weight.ndim:
        return conv(x[None], weight, bias, stride, padding, dilation, groups)[0]
    y = lax.conv_general_dilated(x, weight, stride, padding, None, dilation, None, groups)
    return y if bias is None else y + per_channel(bias, y)


def conv_transpose(
    x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    if x.ndim < weight.ndim:
        return conv_transpose(x[None], weight, bias, stride, padding, dilation, groups)[0]
    weight = jnp.concatenate([part.swapaxes(0, 1) for part in jnp.split(weight, groups)])
    weight = jnp.flip(weight, range(2, weight.ndim))
    ones = [1] * len(stride)
    y = lax.conv_general_dilated(x, weight, ones, padding, stride, dilation, None, groups)
    return y if bias is None else y + per_channel(bias, y)


def pool(
    x: Any, start: Any, combine: Any, kernel: Any, stride: Any, padding: Any, dilation: Any = None
) -> Any:
    ones = [1] * (x.ndim - len(kernel))
    padding = [(0, 0)] * len(ones) + padding
    dilation = dilation and ones + dilation
    start = np.array(start, x.dtype)
    return lax.reduce_window(
        x, start, combine, ones + kernel, ones + stride, padding, None, dilation
    )


def max_pool(x: Any, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    lowest = -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).min
    return pool(x, lowest, lax.max, kernel, stride, padding, dilation)


def avg_pool(x: Any, kernel: Any, stride: Any, padding: Any, counted: Any) -> Any:
    """Of `padding`, only the part `counted` adds to the divisor."""
    ones = jnp.pad(jnp.ones(x.shape[-len(kernel) :], x.dtype), counted, constant_values=1)
    rest = (np.array(padding) - counted).tolist()
    sums = pool(x, 0, lax.add, kernel, stride, padding)
    return sums / pool(ones, 0, lax.add, kernel, stride, rest)


def adaptive_pool(x: Any, reduce: Any, sizes: Any) -> Any:
    for axis, new in enumerate(sizes, x.ndim - len(sizes)):
        old = x.shape[axis]
        bounds = [(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]
        x = jnp.stack([reduce(lax.slice_in_dim(x, a, b, 1, axis), axis) for a, b in bounds], axis)
    return x


def max_and_index(x: Any, axes: int, pool: Any) -> Any:
    """A max pool, and the flat position of each maximum. `pool` must keep its argument's type."""
    flat = x.reshape(*x.shape[:-axes], -1)
    # Pooling the ranks finds the positions: the first of equal values ranks highest.
    order = flat.shape[-1] - 1 - jnp.argsort(flat[..., ::-1], stable=True).astype(int)
    best = pool(jnp.argsort(order).reshape(x.shape))
    index = jnp.take_along_axis(order, best.reshape(*x.shape[:-axes], -1), -1)
    return pool(x), index.reshape(best.shape)


def im2col(x: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(pad, pad) for pad in padding])
    rows, columns = (
        np.add.outer(np.arange(k) * d, np.arange(0, size - (k - 1) * d, s))
        for size, k, d, s in zip(x.shape[-2:], kernel, dilation, stride, strict=True)
    )
    patches = x[..., rows[:, None, :, None], columns[None, :, None, :]]
    return patches.reshape(*x.shape[:-3], x.shape[-3] * kernel[0] * kernel[1], -1)


def resize_nearest(x: Any, sizes: Any, steps: Any, shift: float) -> Any:
    for axis, (new, step) in enumerate(zip(sizes, steps, strict=True), 2):
        source = (np.arange(new, dtype=np.float32) + np.float32(shift)) * np.float32(step)
        x = jnp.take(x, np.minimum(source.astype(int), x.shape[axis] - 1), axis)
    return x


def resize_linear(x: Any, sizes: Any, steps: Any, shift: float) -> Any:
    for axis, (new, step) in enumerate(zip(sizes, steps, strict=True), 2):
        real, last = x.dtype.type, x.shape[axis] - 1
        source = np.maximum(
            real(step) * (np.arange(new, dtype=real) + real(shift)) - real(shift), 0
        )
        below = np.minimum(source.astype(int), last)
        share = np.clip(source - below, 0, 1).astype(real).reshape(-1, *[1] * (x.ndim - axis - 1))
        above = jnp.take(x, np.minimum(below + 1, last), axis)
        x = jnp.take(x, below, axis) * (1 - share) + above * share
    return x


def resize_cubic(x: Any, sizes: Any, steps: Any, shift: float) -> Any:
    for axis, (new, step) in enumerate(zip(sizes, steps, strict=True), 2):
        source = step * (np.arange(new) + shift) - shift
        taps = np.floor(source).astype(int)[:, None] + np.arange(-1, 3)
        d, a = np.abs(source[:, None] - taps), -0.75
        weights = np.where(
            d <= 1, ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        )
        near = jnp.moveaxis(x, axis, -1)[..., np.clip(taps, 0, x.shape[axis] - 1)]
        x = jnp.moveaxis(jnp.sum(near * weights.astype(x.dtype), -1), -1, axis)
    return x


def standardize(x: Any, trailing: int, eps: float) -> Any:
    axes = tuple(range(x.ndim - trailing, x.ndim))
    centred = x - jnp.mean(x, axes, keepdims=True)
    return centred * lax.rsqrt(jnp.mean(centred * centred, axes, keepdims=True) + eps)


def affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def channel_affine(x: Any, weight: Any, bias: Any) -> Any:
    return affine(x, *(v if v is None else per_channel(v, x) for v in (weight, bias)))


def rms_norm(x: Any, trailing: int, weight: Any, eps: float) -> Any:
    squares = jnp.mean(x * x, tuple(range(x.ndim - trailing, x.ndim)), keepdims=True)
    return affine(x * lax.rsqrt(squares + eps), weight, None)


def group_norm(x: Any, groups: int, weight: Any, bias: Any, eps: float) -> Any:
    grouped = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    return channel_affine(standardize(grouped, 1, eps).reshape(x.shape), weight, bias)


def batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    normal = (x - per_channel(mean, x)) * lax.rsqrt(per_channel(variance, x) + eps)
    return channel_affine(normal, weight, bias)


def attention(query: Any, key: Any, value: Any, mask: Any, causal: bool, scale: float) -> Any:
    if key.ndim > 2 and 1 < key.shape[-3] < query.shape[-3]:
        key, value = (jnp.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.mT * scale
    if causal:
        mask = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    if mask is not None:
        scores += (jnp.where(mask, 0, -jnp.inf) if mask.dtype == bool else mask).astype(key.dtype)
    hidden = jnp.all(scores == -jnp.inf, -1, keepdims=True)
    return jnp.where(hidden, 0, jax.nn.softmax(held(scores, hidden))) @ value
