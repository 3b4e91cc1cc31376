"""Faults that need several ops in a particular relation, or several runs."""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

import weakref

import torch
from planting import Catalog, adapter

catalog = Catalog()


@catalog.plant
def common_subexpression_ignores_the_axis(c):
    if c.op in ("_softmax", "cumsum"):
        twins = [old for old in c.history if old.op == c.op and old.x is c.x]
        return twins[0].out.to(c.out.dtype, copy=True)


@catalog.plant
def permutes_compose_in_the_wrong_order(c):
    if c.op == "permute" and (first := c.made(c.x, "permute")):
        return first.x.permute([c.dims[dim] for dim in first.dims]).reshape(c.out.shape)


@catalog.plant
def slices_merge_without_the_first_step(c):
    first = c.op == "slice" and c.made(c.x, "slice")
    if first and first.step > 1 and first.dim % c.x.ndim == c.dim % c.x.ndim:
        return c.again(x=first.again(step=1).narrow(c.dim, 0, c.x.shape[c.dim]))


@catalog.plant
def zero_pad_folds_into_max_pool(c):
    if c.op == "max_pool2d_with_indices" and (pad := c.made(c.x, "constant_pad_nd")):
        return c.again(x=pad.again(value=-1e4)) if pad.value == 0 else None


@catalog.plant
def batch_norm_folds_without_the_conv_bias(c):
    if c.op == "native_batch_norm" and (conv := c.made(c.x, "convolution")):
        return c.again(x=conv.again(bias=None))


@catalog.plant
def bias_fusion_drops_alpha(c):
    if c.op == "add" and c.made(c.x, "mm", "bmm", "_unsafe_view"):
        return c.again(alpha=1)


@catalog.plant
def fused_relu_reaches_other_readers(c):
    readers = [old for old in c.history if old.op == "relu" and old.x is c.x]
    if readers and c.made(c.x, "convolution", "addmm", "mm"):
        return c.again(x=readers[0].out)


@catalog.plant
def silu_fusion_ignores_the_gate(c):
    if c.op == "mul" and (gate := c.made(c.other, "sigmoid")) and gate.x.shape == c.out.shape:
        return (gate.x * c.other).to(c.out.dtype)


@catalog.plant
def rms_fusion_assumes_the_last_axis(c):
    mean = c.op == "add" and type(c.other) is float and c.made(c.x, "mean")
    if mean and mean.made(mean.x, "pow") and mean.keepdim and len(mean.dim) == 1:
        return c.again(x=mean.again(dim=[-1]))


@catalog.plant
def attention_fusion_assumes_the_last_axis(c):
    scaling = c.op == "_softmax" and c.made(c.x, "mul", "div")
    if scaling and scaling.made(scaling.x, "bmm", "_unsafe_view"):
        return c.again(dim=-1)


@catalog.plant
def cast_round_trip_is_dropped(c):
    if c.op == "_to_copy" and (first := c.made(c.x, "_to_copy")):
        return first.x.clone() if first.x.dtype == c.out.dtype else None


@catalog.plant
def clamps_merge_as_an_intersection(c):
    if c.op == "clamp" and (first := c.made(c.x, "relu")) and c.max < 0:
        return first.x.clamp(min=c.min, max=c.max).relu()


@catalog.plant
def folded_constant_loses_its_fraction(c):
    if c.op in ("add", "mul", "sub") and c.made(c.x, "full", "full_like", "arange"):
        return c.again(x=c.x.trunc())


@catalog.plant
def write_through_a_view_clobbers_the_base(c):
    for write in c.history:
        if write.op.endswith("_") and write.x._base is c.x:
            return c.again(x=torch.zeros_like(c.x))


@catalog.plant
def arena_holds_a_hundred_nodes(c):
    if len(c.history) > 100 and c.op == "add":
        return torch.zeros_like(c.out)


_honest = adapter()
_first_indices = weakref.WeakKeyDictionary()


@catalog.add
def integer_inputs_are_baked_in(module, inputs):
    """The first run's indices become constants of the compiled graph."""
    first = _first_indices.setdefault(module, [tensor.clone() for tensor in inputs])
    pairs = zip(first, inputs, strict=True)
    return _honest(module, [old.clone() if old.dtype == torch.int64 else new for old, new in pairs])
