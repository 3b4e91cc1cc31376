"""What the rules for layers call. Scripts quote these functions, as they do those of `library`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from parityfuzz.emit.jax.library import held, per_channel


def transposed_kernel(weight: Any, groups: int) -> Any:
    weight = jnp.concatenate([part.swapaxes(0, 1) for part in jnp.split(weight, groups)])
    return jnp.flip(weight, range(2, weight.ndim))


def adaptive_pool(x: Any, reduce: Any, sizes: Any) -> Any:
    for axis, new in enumerate(sizes, x.ndim - len(sizes)):
        old = x.shape[axis]
        bounds = [(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]
        x = jnp.stack([reduce(lax.slice_in_dim(x, a, b, 1, axis), axis) for a, b in bounds], axis)
    return x


def pooled_positions(x: Any, axes: int, pool: Any) -> Any:
    """The flat position of each maximum. `pool` is the max pool, for integers."""
    flat = x.reshape(*x.shape[:-axes], -1)
    # Pooling the ranks finds the positions: the first of equal values ranks highest.
    order = flat.shape[-1] - 1 - jnp.argsort(flat[..., ::-1], stable=True).astype(int)
    best = pool(jnp.argsort(order).reshape(x.shape))
    index = jnp.take_along_axis(order, best.reshape(*x.shape[:-axes], -1), -1)
    return index.reshape(best.shape)


def patches(sides: Any, kernel: Any, dilation: Any, stride: Any) -> Any:
    """A subscript for the last two axes, which gives the kernel's axes and then its places."""
    rows, columns = (
        np.add.outer(np.arange(k) * d, np.arange(0, size - (k - 1) * d, s))
        for size, k, d, s in zip(sides, kernel, dilation, stride, strict=True)
    )
    return ..., rows[:, None, :, None], columns[None, :, None, :]


def im2col(x: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(pad, pad) for pad in padding])
    columns = x[patches(x.shape[-2:], kernel, dilation, stride)]
    return columns.reshape(*x.shape[:-3], x.shape[-3] * kernel[0] * kernel[1], -1)


def col2im(x: Any, size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    (top, left), sides = padding, np.add(size, np.multiply(padding, 2))
    image = jnp.zeros((*x.shape[:-2], x.shape[-2] // kernel[0] // kernel[1], *sides), x.dtype)
    where = patches(sides, kernel, dilation, stride)
    image = image.at[where].add(x.reshape(image[where].shape))
    return image[..., top : top + size[0], left : left + size[1]]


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
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + eps)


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


def cosine_similarity(x: Any, y: Any, axis: int, eps: float) -> Any:
    x, y = (
        one * lax.rsqrt(jnp.maximum(jnp.sum(one * one, axis, keepdims=True), eps * eps))
        for one in jnp.broadcast_arrays(x, y)
    )
    return jnp.sum(x * y, axis)


def class_loss(
    logs: Any, target: Any, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Any:
    """`logs` are logarithms of probabilities. `target` has labels, or else probabilities."""
    axis = min(1, logs.ndim - 1)
    weight = jnp.ones(logs.shape[axis], logs.dtype) if weight is None else weight
    logs = jnp.moveaxis(logs, axis, -1) * weight
    if jnp.issubdtype(target.dtype, jnp.floating):
        losses, kept = -jnp.sum(logs * jnp.moveaxis(target, axis, -1), -1), jnp.bool(True)
        count: Any = losses.size
    else:
        kept = (target != ignored).reshape(logs.shape[:-1])
        labels = jnp.where(kept, target.reshape(kept.shape), 0)
        losses = -jnp.take_along_axis(logs, labels[..., None], -1)[..., 0]
        count = jnp.sum(weight[labels], where=kept)
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * logs.mean(-1)
    losses = jnp.where(kept, losses, 0)
    return (losses, losses.sum() / count, losses.sum())[reduction]


def lstm_cell(state: Any, given: Any, own: Any) -> Any:
    entry, forget, new, output = jnp.split(given + own, 4, -1)
    cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(entry) * jnp.tanh(new)
    return [jax.nn.sigmoid(output) * jnp.tanh(cell), cell]


def gru_cell(state: Any, given: Any, own: Any) -> Any:
    given, own = jnp.split(given, 3, -1), jnp.split(own, 3, -1)
    reset, update = (jax.nn.sigmoid(given[i] + own[i]) for i in (0, 1))
    new = jnp.tanh(given[2] + reset * own[2])
    return [new + update * (state[0] - new)]


def recurrent_pass(cell: Any, x: Any, first: Any, weights: Any, reverse: bool) -> Any:
    on_input, on_state, *biases = weights
    input_bias, state_bias = biases or (0, 0)

    def step(state: Any, row: Any) -> Any:
        state = cell(state, row @ on_input.T + input_bias, state[0] @ on_state.T + state_bias)
        return state, state[0]

    return lax.scan(step, first, x, reverse=reverse)


def recurrent(cell: Any, x: Any, firsts: Any, weights: Any, ways: int, batch_first: bool) -> Any:
    x, passes = x.swapaxes(0, int(batch_first)), len(firsts[0])
    each, lasts, rows = len(weights) // passes, [], []
    for i in range(passes):
        own = weights[i * each : (i + 1) * each]
        last, row = recurrent_pass(cell, x, [one[i] for one in firsts], own, i % ways == 1)
        lasts.append(last)
        rows.append(row)
        if len(rows) == ways:
            x, rows = jnp.concatenate(rows, -1), []
    return x.swapaxes(0, int(batch_first)), *map(jnp.stack, zip(*lasts, strict=True))
