"""Reductions, products, convolutions and pools."""

import math
import string
from typing import Any

import torch

from parityfuzz.lowering.frontends.jax.movement import pad_dims, spaced
from parityfuzz.lowering.frontends.jax.recorder import Aten, Ints, primitive
from parityfuzz.lowering.source import Use


def _extreme(dtype: torch.dtype, lowest: bool) -> float:
    if dtype.is_floating_point:
        return -math.inf if lowest else math.inf
    if dtype == torch.bool:
        return not lowest
    return torch.iinfo(dtype).min if lowest else torch.iinfo(dtype).max


primitive("reduce_sum")(lambda aten, x, axes, **_: aten("sum.dim_IntList", x, axes) if axes else x)


@primitive("reduce_max reduce_min")
def _reduce_to_extreme(aten: Aten, x: Use, axes: Ints, **_: Any) -> Use:
    is_max = aten.equation.primitive.name == "reduce_max"
    if 0 in aten.shape():  # torch has no maximum of nothing
        return aten("new_full", x, aten.result_shape, _extreme(aten.dtype, lowest=is_max))
    return aten("amax" if is_max else "amin", x, axes) if axes else x


@primitive("reduce_and reduce_or")
def _reduce_logically(aten: Aten, x: Use, axes: Ints, **_: Any) -> Use:
    if aten.dtype != torch.bool:
        raise aten.unsupported("its operand is not boolean")
    return aten("any.dims" if aten.equation.primitive.name == "reduce_or" else "all.dims", x, axes)


@primitive("reduce_prod")
def _reduce_prod(aten: Aten, x: Use, axes: Ints, **_: Any) -> Use:
    for axis in sorted(axes, reverse=True):
        x = aten("prod.dim_int", x, axis)
    return x


@primitive("cumsum cumprod cummax cummin")
def _scan(aten: Aten, x: Use, axis: int, reverse: bool) -> Use:
    op, flipped = aten.equation.primitive.name, [axis] * reverse
    scanned = aten(op, aten("flip", x, flipped), axis, results=1 + op.startswith("cumm"))
    return aten("flip", scanned, flipped)


@primitive("dot_general")
def _dot(aten: Aten, a: Use, b: Use, dimension_numbers: Any, **_: Any) -> Use:
    summed, batch = dimension_numbers
    left = string.ascii_lowercase[: len(aten.shape(0))]
    right = list(string.ascii_uppercase[: len(aten.shape(1))])
    for own, other in zip((*summed[0], *batch[0]), (*summed[1], *batch[1]), strict=True):
        right[other] = left[own]
    out = [left[dim] for dim in batch[0]]
    out += [label for label in (*left, *right) if (label in left) != (label in right)]
    operands = [aten("to.dtype", x, aten.dtype) for x in (a, b)]
    return aten("einsum", f"{left},{''.join(right)}->{''.join(out)}", operands)


@primitive("conv_general_dilated")
def _convolution(aten: Aten, x: Use, weight: Use, dimension_numbers: Any, **params: Any) -> Use:
    x_order, weight_order, out_order = dimension_numbers
    dims = len(x_order) - 2
    if params["batch_group_count"] != 1 or not 1 <= dims <= 3:
        raise aten.unsupported("it has batch groups, or not one to three spatial dims")
    x, weight = (aten("to.dtype", use, aten.dtype) for use in (x, weight))
    shape = [aten.shape()[dim] for dim in x_order]
    x = spaced(
        aten, aten("permute", x, x_order), shape, [0, 0, *(d - 1 for d in params["lhs_dilation"])]
    )
    result = aten(
        "convolution",
        pad_dims(aten, x, params["padding"]),
        aten("permute", weight, weight_order),
        None,
        params["window_strides"],
        [0] * dims,
        params["rhs_dilation"],
        False,
        [0] * dims,
        params["feature_group_count"],
    )
    return aten("permute", result, [out_order.index(dim) for dim in range(dims + 2)])


def _window_reduction(name: str, op: str, identity: float) -> None:
    @primitive(name)
    def reduce_window(aten: Aten, x: Use, **params: Any) -> Use:
        if 0 in aten.result_shape or (identity and not aten.dtype.is_floating_point):
            raise aten.unsupported("its result is empty, or holds extremes of integers")
        x = spaced(aten, x, aten.shape(), [d - 1 for d in params["base_dilation"]], identity)
        x = pad_dims(aten, x, params["padding"], identity)
        keys = ("window_dimensions", "window_strides", "window_dilation")
        for dim, (size, stride, dilation) in enumerate(zip(*map(params.get, keys), strict=True)):
            if size > 1 or stride > 1:
                windows = aten("unfold", x, dim, (size - 1) * dilation + 1, stride)
                x = aten(op, aten("slice.Tensor", windows, -1, None, None, dilation), [-1])
        return x


_window_reduction("reduce_window_max", "amax", -math.inf)
_window_reduction("reduce_window_min", "amin", math.inf)
_window_reduction("reduce_window_sum", "sum.dim_IntList", 0)
