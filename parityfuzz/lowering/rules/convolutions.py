"""Convolutions in one to three dims."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from parityfuzz.lowering.algebra.dtypes import settle
from parityfuzz.lowering.algebra.layouts import in_stored_order
from parityfuzz.lowering.algebra.logic import is_float
from parityfuzz.lowering.algebra.movement import (
    add_rows,
    along,
    concat,
    move,
    narrow,
    pad,
    permute,
    take,
)
from parityfuzz.lowering.algebra.tensor import Tensor, call, constant
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.matmuls import contract, dot_rows
from parityfuzz.lowering.rules.registry import each, rule
from parityfuzz.lowering.rules.shapes import repeat_interleave

Ints = Sequence[int]
_PATCH_FLOATS = 4 * 2**20  # ggml's work buffer. It divides by zero if one patch does not fit.
_UNFOLDED_FLOATS = 2**24  # more than this, and a convolution makes its patches a few at a time


@rule("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Any,
    dilation: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
) -> Tensor:
    if not is_float(x.dtype):
        raise unsupported("ggml convolves only floats")
    if not weight.size:
        raise unsupported("its weight is empty")
    dims, batched = weight.rank - 2, x.rank == weight.rank
    x = x if batched else x.reshape(1, *x.shape)
    stride, dilation = each(stride, dims), each(dilation, dims)
    if padding == "same":
        result = _forward(
            pad_same(x, weight, dilation), weight, stride, [0] * dims, dilation, groups
        )
    elif transposed:
        padding, extra = each(padding, dims), each(extra, dims)
        result = _transposed(x, weight, stride, padding, dilation, extra, groups)
    else:
        padding = each(0 if padding == "valid" else padding, dims)
        result = _forward(x, weight, stride, padding, dilation, groups)
    result = result if bias is None else add_bias(result, bias)
    return settle(result if batched else result.reshape(*result.shape[1:]), x.dtype)


@rule("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding")
def conv(x: Tensor, weight: Tensor, bias: Tensor | None, *attributes: Any) -> Tensor:
    stride, padding, dilation, groups = attributes
    return convolution(x, weight, bias, stride, padding, dilation, False, (), groups)


@rule("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def conv_transpose(x: Tensor, weight: Tensor, bias: Tensor | None, *attributes: Any) -> Tensor:
    stride, padding, extra, groups, dilation = attributes
    return convolution(x, weight, bias, stride, padding, dilation, True, extra, groups)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    return in_stored_order(operator.add, x, along(bias, 1, x.rank))


def pad_same(x: Tensor, weight: Tensor, dilation: Ints) -> Tensor:
    for dim, spacing in enumerate(dilation, 2):
        total = spacing * (weight.shape[dim] - 1)
        x = pad(x, dim, total // 2, total - total // 2)
    return x


def _forward(
    x: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Tensor:
    sizes = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    out = [(size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, p, d in sizes]
    shape = (x.shape[0], weight.shape[0], *out)
    if len(out) == 3:
        return _by_patches(x, weight, stride, padding, dilation, groups, out).reshape(*shape)
    unfolded = x.shape[0] * math.prod(out) * math.prod(weight.shape[1:])
    if groups == 1 and dilation[-1] == 1 and x.size and unfolded <= _UNFOLDED_FLOATS:
        return _channels_last(x, weight, stride, padding, dilation, out)
    if len(out) == 1:  # ggml's 1-D convolutions need float16 kernels
        x, weight = (t.reshape(*t.shape[:2], 1, t.shape[2]) for t in (x, weight))
        out, stride, padding, dilation = [1, *out], [1, *stride], [0, *padding], [1, *dilation]
    attributes = (*stride[::-1], *padding[::-1], *dilation[::-1])
    filters, channels = weight.shape[0] // groups, weight.shape[1]
    if channels == 1 and groups > 1:
        x = spread_channels(x, filters)
        return call("ggml_conv_2d_dw_direct", (*shape[:2], *out), weight, x, *attributes).reshape(
            *shape
        )
    if math.prod(weight.shape[1:]) + filters > _PATCH_FLOATS:
        raise unsupported("one patch of its input is larger than ggml's work buffer")
    parts = [
        call(
            "ggml_conv_2d_direct",
            (shape[0], filters, *out),
            narrow(weight, 0, group * filters, filters),
            narrow(x, 1, group * channels, channels),
            *attributes,
        )
        for group in range(groups)
    ]
    return concat(parts, 1).reshape(*shape)


def _channels_last(
    x: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints, out: Ints
) -> Tensor:
    """One product of patches and filters, in one or two dims.

    With the channels last, a patch is a few runs of memory, and a 1x1 kernel needs none at all.
    """
    batch, channels = x.shape[:2]
    filters, depth = weight.shape[0], math.prod(weight.shape[1:])
    x, weight = (move(each, 1, each.rank - 1) for each in (x, weight))
    if depth > channels or max(stride) > 1 or any(padding):
        # To ggml, each is an image of one channel, with `channels` columns for each pixel.
        kernel, image = (
            each.reshape(each.shape[0], 1, math.prod(each.shape[1:-2]), each.shape[-2] * channels)
            for each in (weight, x)
        )
        down = (stride[0], padding[0], dilation[0]) if len(out) == 2 else (1, 0, 1)
        across = (stride[-1] * channels, padding[-1] * channels, 1)
        attributes = [value for pair in zip(across, down, strict=True) for value in pair]
        shape = (batch, math.prod(out[:-1]), out[-1], depth)
        x = call("ggml_im2col", shape, kernel, image, *attributes, 1, "GGML_TYPE_F32")
    result = dot_rows(x.reshape(batch * math.prod(out), depth), weight.reshape(filters, depth))
    return move(result.reshape(batch, *out, filters), len(out) + 1, 1)


def spread_channels(x: Tensor, multiplier: int) -> Tensor:
    """One copy of each channel for each of its filters, as ggml's depthwise kernel needs."""
    return repeat_interleave(x, multiplier, 1)


def _taps(positions: int, kernel: int, stride: int, dilation: int) -> Any:
    return np.arange(positions)[:, None] * stride + np.arange(kernel) * dilation


def _by_patches(
    x: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints, groups: int, out: Ints
) -> Tensor:
    for i in reversed(range(len(out))):
        taps = _taps(out[i], weight.shape[i + 2], stride[i], dilation[i])
        x = take(pad(x, i + 2, padding[i], padding[i]), i + 2, taps)
    x = x.reshape(x.shape[0], groups, weight.shape[1], *x.shape[2:])
    weight = weight.reshape(groups, weight.shape[0] // groups, *weight.shape[1:])
    return contract(x, "ngcxiyjzk", weight, "gfcijk", "ngfxyz")


def _transposed(
    x: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints, extra: Ints, groups: int
) -> Tensor:
    """Each input element times each tap, summed into place one dim at a time."""
    dims, channels = weight.rank - 2, weight.shape[0] // groups
    places, taps = "xyz"[:dims], "ijk"[:dims]
    x = x.reshape(x.shape[0], groups, channels, *x.shape[2:])
    weight = weight.reshape(groups, channels, *weight.shape[1:])
    pairs = "".join(map(str.__add__, places, taps))
    terms = contract(x, f"ngc{places}", weight, f"gcf{taps}", f"{pairs}ngf")
    for s, p, d, more in zip(stride, padding, dilation, extra, strict=True):
        size, kernel, *rest = terms.shape
        span = (size - 1) * s + (kernel - 1) * d + 1
        index = constant(_taps(size, kernel, s, d).reshape(-1), "int64")
        sums = add_rows(span, index, terms.reshape(size * kernel, math.prod(rest)))
        sums = permute(pad(sums, 0, -p, more - p), (1, 0))
        terms = sums.reshape(*rest, sums.shape[1])
    return terms.reshape(terms.shape[0], groups * weight.shape[2], *terms.shape[3:])
