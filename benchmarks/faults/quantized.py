"""Faults of quantized graphs. A run needs `--feature quantized` to meet them."""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

import torch
from planting import Catalog

catalog = Catalog()

DEQUANTIZE = ("dequantize_per_tensor", "dequantize_per_channel")


@catalog.plant
def symmetric_range_saturates_at_minus_128(c):
    if c.op == "quantize_per_tensor" and c.quant_min == -127:
        return c.again(quant_min=-128)


@catalog.plant
def zero_point_is_added_before_rounding(c):
    """Shows only at an exact tie, with an odd zero point."""
    if c.op == "quantize_per_tensor":
        return (c.x / c.scale + c.zero_point).round().clamp(c.quant_min, c.quant_max).to(c.dtype)


@catalog.plant
def channels_share_the_first_zero_point(c):
    if c.op == "dequantize_per_channel" and c.axis % c.x.ndim:
        return c.again(zero_points=c.zero_points[:1].expand_as(c.zero_points).contiguous())


@catalog.plant
def convolution_pads_with_the_integer_zero(c):
    """In place of the zero point."""
    source = c.op == "convolution" and c.made(c.x, "dequantize_per_tensor")
    if source and c.made(c.weight, *DEQUANTIZE) and not c.transposed:
        pads = [amount for amount in reversed(c.padding) for _ in range(2)]
        padded = torch.nn.functional.pad(c.x, pads, value=-source.zero_point * source.scale)
        return c.again(x=padded, padding=[0] * len(c.padding))


@catalog.plant
def fused_add_truncates(c):
    """Never more than one step off."""
    add = c.op == "quantize_per_tensor" and c.made(c.x, "add")
    if add and c.made(add.x, *DEQUANTIZE) and c.made(add.other, *DEQUANTIZE):
        return c.again(x=(c.x / c.scale + 1e-3).floor() * c.scale)
