"""Faults that need particular values or dtypes."""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

import torch
from planting import Catalog

catalog = Catalog()


@catalog.plant
def round_halves_away_from_zero(c):
    if c.op == "round" and not hasattr(c, "decimals"):
        return (c.x.sign() * (c.x.abs() + 0.5).floor()).to(c.x.dtype)


@catalog.plant
def argmax_takes_the_last_tie(c):
    if c.op == "argmax":
        return c.x.shape[c.dim] - 1 - c.again(x=c.x.flip(c.dim))


@catalog.plant
def at_least_is_greater(c):
    if c.op == "ge" and c.x.is_floating_point():
        return c.x > c.other


@catalog.plant
def softmax_does_not_subtract_the_peak(c):
    if c.op == "_softmax" and c.x.dtype == torch.float32 and c.x.max() > 89:
        return c.x.exp() / c.x.exp().sum(c.dim, keepdim=True)


@catalog.plant
def variance_in_one_pass(c):
    if c.op == "native_layer_norm" and c.x.dtype == torch.float32 and c.weight is None:
        dims = list(range(-len(c.normalized_shape), 0))
        mean = c.x.mean(dims, keepdim=True)
        variance = (c.x * c.x).mean(dims, keepdim=True) - mean * mean
        result = (c.x - mean) / (variance + c.eps).sqrt()
        return (result if c.bias is None else result + c.bias, *c.out[1:])


@catalog.plant
def expm1_as_exp_minus_one(c):
    if c.op == "expm1" and c.x.dtype == torch.float32:
        return c.x.exp() - 1


@catalog.plant
def almost_one_is_one(c):
    if c.op == "mul" and type(c.other) is float and abs(c.other - 1) < 1e-4:
        return c.again(other=1.0)


@catalog.plant
def integers_add_in_float32(c):
    if c.op == "add" and c.out.dtype in (torch.int32, torch.int64):
        return c.out.float().to(c.out.dtype)


@catalog.plant
def integer_remainder_has_the_dividends_sign(c):
    if c.op == "remainder" and not c.out.is_floating_point():
        return torch.fmod(c.x, c.other)


@catalog.plant
def maximum_drops_nan(c):
    if c.op == "maximum":
        return torch.fmax(c.x, c.other)


@catalog.plant
def times_zero_is_zero(c):
    if c.op == "mul" and not torch.is_tensor(c.other) and c.other == 0:
        return torch.zeros_like(c.out)


@catalog.plant
def max_pool_pads_with_zero(c):
    if c.op == "max_pool2d_with_indices" and c.padding[-1]:
        wrong = c.out[0].clone()
        wrong[..., 0].clamp_(min=0)
        return wrong, c.out[1]


@catalog.plant
def uint8_compares_as_signed(c):
    if c.op in ("lt", "gt", "le", "ge") and c.x.dtype == torch.uint8:
        return c.again(x=c.x.to(torch.int8))


@catalog.plant
def half_sums_in_half(c):
    if c.op in ("sum", "mean") and c.out.dtype in (torch.float16, torch.bfloat16):
        rows = c.x.movedim(c.dim[0], 0) if len(c.dim) == 1 else None
        total = sum(rows.to(c.out.dtype).unbind()).reshape(c.out.shape)
        return total if c.op == "sum" else total / len(rows)


@catalog.plant
def cast_to_bool_truncates(c):
    if c.op == "_to_copy" and c.out.dtype == torch.bool and c.x.is_floating_point():
        return c.x.abs() >= 1
