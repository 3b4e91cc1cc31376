"""Products, convolutions, pools, norms and resizes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parityfuzz.targets.coreml.mil.elementwise import per_channel, softmax


def matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    x = x.mT if transpose_x and x.ndim > 1 else x
    return x @ (y.mT if transpose_y and y.ndim > 1 else y)


def attention(query: Any, key: Any, value: Any, attn_mask: Any = 0.0) -> Any:
    if np.asarray(attn_mask).dtype == bool:
        attn_mask = np.where(attn_mask, 0, -np.inf)
    scores = query @ key.mT / math.sqrt(query.shape[-1]) + attn_mask
    return softmax(scores) @ value  # NaN for a fully masked row, where torch gives 0


def paddings(x: Any, spans: Any, strides: Any, pad_type: str, pad: Any) -> Any:
    """Before and after, for each spatial axis. A span is the extent of a dilated kernel."""
    if pad_type == "custom":
        return np.reshape(pad, (-1, 2))
    sizes = np.array(x.shape[2:])
    total = np.maximum((-(-sizes // strides) - 1) * strides + spans - sizes, 0)
    before = (total + (pad_type == "same_lower")) // 2
    return np.stack([before, total - before], 1) * (pad_type != "valid")


def windows(x: Any, pads: Any, fill: float, spans: Any, strides: Any) -> Any:
    """[n, C, *positions, *span]"""
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    return every[:, :, *(slice(None, None, stride) for stride in strides)]


def conv(
    x: Any,
    weight: Any,
    strides: Any,
    pad_type: str,
    dilations: Any,
    groups: int = 1,
    pad: Any = None,
    bias: Any = 0.0,
) -> Any:
    spans = (np.array(weight.shape[2:]) - 1) * dilations + 1
    patches = windows(x, paddings(x, spans, strides, pad_type, pad), 0, spans, strides)
    patches = patches[..., *(slice(None, None, step) for step in dilations)]
    summed = [1, *range(x.ndim, patches.ndim)], list(range(1, weight.ndim))
    pairs = zip(np.split(patches, groups, 1), np.split(weight, groups), strict=True)
    result = np.concatenate([np.tensordot(a, b, summed) for a, b in pairs], -1)
    return np.moveaxis(result + bias, -1, 1)


def conv_transpose(
    x: Any,
    weight: Any,
    strides: Any,
    pad_type: str,
    dilations: Any,
    groups: int = 1,
    pad: Any = None,
    bias: Any = 0.0,
    output_shape: Any = None,
) -> Any:
    if pad_type not in ("valid", "custom"):
        raise NotImplementedError("MIL does not specify where conv_transpose pads for 'same'")
    reach = (np.array(x.shape[2:]) - 1) * strides + 1
    full = reach + (np.array(weight.shape[2:]) - 1) * dilations
    pads = np.reshape(pad, (-1, 2)) if pad_type == "custom" else np.zeros((len(full), 2), int)
    sizes = full - pads.sum(1) if output_shape is None else output_shape[2:]
    result = np.zeros((len(x), *np.maximum(full, pads[:, 0] + sizes), weight.shape[1] * groups))
    pairs = list(zip(np.split(x, groups, 1), np.split(weight, groups), strict=True))
    for tap in np.ndindex(weight.shape[2:]):
        parts = [np.tensordot(a, b[:, :, *tap], (1, 0)) for a, b in pairs]
        start = np.array(tap) * dilations
        result[:, *map(slice, start, start + reach, strides)] += np.concatenate(parts, -1)
    return np.moveaxis(result[:, *map(slice, pads[:, 0], pads[:, 0] + sizes)] + bias, -1, 1)


def pool_windows(
    x: Any,
    padding: float,
    beyond: float,
    kernel_sizes: Any,
    strides: Any,
    pad_type: str,
    pad: Any = None,
    ceil_mode: bool = False,
) -> Any:
    """[n, C, *positions, window]. `beyond` fills what `ceil_mode` reads past the padding."""
    pads = paddings(x, kernel_sizes, strides, pad_type, pad)
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=padding)
    room = np.array(padded.shape[2:]) - kernel_sizes
    last = -(-room // strides) if ceil_mode else room // strides
    if ceil_mode:
        last -= (last * strides >= x.shape[2:] + pads[:, 0]) & (pads.sum(1) > 0)
    extra = [(0, max(size, 0)) for size in last * strides - room]
    found = windows(padded, extra, beyond, kernel_sizes, strides)[:, :, *map(slice, last + 1)]
    return found.reshape(*found.shape[: x.ndim], -1)


def avg_pool(x: Any, exclude_padding_from_average: bool = False, **window: Any) -> Any:
    counted = pool_windows(np.ones_like(x), not exclude_padding_from_average, 0, **window)
    return pool_windows(x, 0, 0, **window).sum(-1) / counted.sum(-1)


def standardized(x: Any, axes: Any, epsilon: float) -> Any:
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + epsilon)


def batch_norm(
    x: Any, mean: Any, variance: Any, gamma: Any = 1.0, beta: Any = 0.0, epsilon: float = 1e-5
) -> Any:
    normal = (x - per_channel(mean, x)) / np.sqrt(per_channel(variance, x) + epsilon)
    return normal * per_channel(gamma, x) + per_channel(beta, x)


def instance_norm(x: Any, gamma: Any = 1.0, beta: Any = 0.0, epsilon: float = 1e-5) -> Any:
    normal = standardized(x, tuple(range(2, x.ndim)), epsilon)
    return normal * per_channel(gamma, x) + per_channel(beta, x)


def layer_norm(
    x: Any, axes: Any = None, gamma: Any = None, beta: Any = None, epsilon: float = 1e-5
) -> Any:
    axes = tuple(range(x.ndim) if axes is None else axes % x.ndim)
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    result = standardized(x, axes, epsilon) * (1 if gamma is None else gamma.reshape(shape))
    return result + (0 if beta is None else beta.reshape(shape))


def upsample_nearest(x: Any, scale_factor_height: Any = 1, scale_factor_width: Any = 1) -> Any:
    for axis, scale in (-2, scale_factor_height), (-1, scale_factor_width):
        if not 0 <= (scale - int(scale)) * x.shape[axis] < 0.01:
            raise NotImplementedError(
                "MIL does not specify the nearest pixel at a fractional scale"
            )
        x = np.repeat(x, int(scale), axis)
    return x


def upsample_bilinear(
    x: Any,
    scale_factor_height: Any = 1,
    scale_factor_width: Any = 1,
    align_corners: bool = True,
    half_pixel_centers: Any = None,
) -> Any:
    if half_pixel_centers is not None and half_pixel_centers == align_corners:
        raise NotImplementedError("MIL does not specify this sampling of upsample_bilinear")
    for axis, scale in (-2, scale_factor_height), (-1, scale_factor_width):
        old = x.shape[axis]
        new = int(np.float32(old) * np.float32(scale))
        if align_corners:
            grid = np.arange(new) * (old - 1) / max(new - 1, 1)
        else:
            grid = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        below, x = grid.astype(int), np.moveaxis(x, axis, -1)
        above, share = np.minimum(below + 1, old - 1), grid - below
        x = np.moveaxis(x[..., below] * (1 - share) + x[..., above] * share, -1, axis)
    return x


OPS: dict[str, Callable[..., Any]] = {
    "avg_pool": avg_pool,
    "batch_norm": batch_norm,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "einsum": lambda values, equation: np.einsum("...chw,...whu->...chu", *values),
    "instance_norm": instance_norm,
    "l2_norm": lambda x, epsilon=1e-6: (
        x / np.sqrt((x * x).sum((-3, -2, -1), keepdims=True) + epsilon)
    ),
    "layer_norm": layer_norm,
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "matmul": matmul,
    "max_pool": lambda x, **window: pool_windows(x, -np.inf, -np.inf, **window).max(-1),
    "scaled_dot_product_attention": attention,
    "upsample_bilinear": upsample_bilinear,
    "upsample_nearest_neighbor": upsample_nearest,
}
