"""Known silent lowering bugs, one adapter each: `parityfuzz run torch:lowering.py:NAME`.

`everything` has all of them but the last at once.
"""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

import copy

import torch
from planting import SDPA, Catalog, PlantedError, adapter, note

REDUCTIONS = ("mean", "sum", "amax", "amin")

catalog = Catalog()


def _axes(c):
    return [dim % c.x.ndim for dim in getattr(c, "dim", None) or []] if c.x.ndim else []


@catalog.plant
def gelu_exact_as_tanh(c):
    if c.op == "gelu" and c.approximate == "none":
        return c.again(approximate="tanh")


@catalog.plant
def outer_axis_reduces_neighbours(c):
    if (
        c.op in ("mean", "sum")
        and len(_axes(c)) == 1
        and _axes(c)[0] < c.x.ndim - 2
        and c.x.numel()
    ):
        rows = c.x.reshape(-1, c.x.shape[_axes(c)[0]])
        return c.again(x=rows, dim=[1]).reshape(c.out.shape)


@catalog.plant
def multi_axis_uses_first_axis(c):
    if c.op in REDUCTIONS and len(_axes(c)) > 1 and c.x.numel():
        return c.again(dim=_axes(c)[:1]).flatten()[: c.out.numel()].reshape(c.out.shape)


@catalog.plant
def attention_default_scale_is_one(c):
    if c.op == SDPA and c.scale is None:
        return c.again(scale=1.0)


@catalog.plant
def attention_output_not_permuted(c):
    if c.op == SDPA and c.out.ndim == 4:
        return c.out.transpose(1, 2).reshape(c.out.shape)


@catalog.plant
def open_clamp_stops_at_six(c):
    if c.op == "clamp_min" or (c.op == "clamp" and c.max is None):
        return c.out.clamp(max=6) if c.out.is_floating_point() else None


@catalog.plant
def open_clamp_starts_at_zero(c):
    if c.op == "clamp_max" or (c.op == "clamp" and c.min is None):
        return c.out.clamp(min=0) if c.out.is_floating_point() else None


@catalog.plant
def channel_multiplier_as_depthwise(c):
    if c.op == "convolution" and not c.transposed and 1 < c.groups == c.x.shape[1] != len(c.weight):
        tiled = torch.cat([c.x] * (len(c.weight) // c.groups), 1)
        return c.again(x=tiled, groups=len(c.weight))


@catalog.plant
def conv_bias_along_width(c):
    if c.op == "convolution" and c.bias is not None and c.out.shape[-1] == len(c.bias):
        return c.again(bias=None) + c.bias


@catalog.plant
def asymmetric_padding_all_before(c):
    if c.op == "constant_pad_nd" and min(c.pad, default=0) >= 0:
        return c.again(
            pad=[n for a, b in zip(c.pad[::2], c.pad[1::2], strict=True) for n in (a + b, 0)]
        )


@catalog.plant
def permute_5d_as_reshape(c):
    if c.op == "permute" and c.x.ndim == 5:
        return c.x.reshape(c.out.shape)


@catalog.plant
def folded_slice_loses_offset(c):
    if c.op == "slice" and c.x.ndim > 4 and c.dim % c.x.ndim == 0:
        return c.x[: len(c.out)]


@catalog.plant
def unhandled_op_is_identity(c):
    if c.op == "softplus":
        return c.x.clone()


@catalog.plant
def concat_reads_two_inputs(c):
    if c.op == "cat" and len(c.x) > 2:
        return c.again(x=[*c.x[:2], *map(torch.zeros_like, c.x[2:])])


@catalog.plant
def concat_fails_on_empty(c):
    if c.op == "cat" and c.out.numel() and any(t.numel() == 0 for t in c.x):
        raise PlantedError("tensor has no data")


@catalog.plant
def fused_conv_drops_relu(c):
    if c.op == "relu" and c.made(c.x, "convolution"):
        return c.x.clone()


@catalog.plant
def unbind_repeats_first_piece(c):
    if c.op == "unbind" and c.out:
        return type(c.out)(c.out[0].clone() for _ in c.out)


everything = adapter(*catalog.faults.values())


@catalog.add
def long_names_cut_at_63(module, inputs):
    """Weights are bound by their names' first 63 bytes, so two long names can share one tensor."""
    module, bound = copy.deepcopy(module), {}
    with torch.no_grad():
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            first = bound.setdefault(name.encode()[:63], tensor)
            if first is not tensor:
                note("long_names_cut_at_63")
                tensor.data = first.data
        return module(*inputs)
