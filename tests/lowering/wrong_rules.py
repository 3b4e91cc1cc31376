"""The mistakes that a lowering to ggml is known to make, each as a patch of ours."""

import re
from typing import Any, NamedTuple

from parityfuzz.lowering import builder, translate
from parityfuzz.lowering.algebra import movement
from parityfuzz.lowering.algebra.tensor import full
from parityfuzz.lowering.rules import RULES, attention, convolutions, shapes
from parityfuzz.lowering.runners import interpreter
from parityfuzz.targets.ggml import target as ggml


class Fault(NamedTuple):
    """`wrong(right, *args)` stands in for `name` of `owner`. Only graphs with `ops` can show it."""

    ops: str
    owner: Any
    name: str
    wrong: Any

    def plant(self, monkeypatch):
        is_rule = self.owner is RULES
        right = RULES[self.name] if is_rule else getattr(self.owner, self.name)
        setter = monkeypatch.setitem if is_rule else monkeypatch.setattr
        setter(self.owner, self.name, lambda *args, **kwargs: self.wrong(right, *args, **kwargs))


def rule(op, wrong):
    return Fault(op.partition(".")[0], RULES, op if "." in op else f"{op}.default", wrong)


def reduces_neighbours(ggml_dim):
    def wrong(right, x, dims, keepdim, **options):
        result = right(x, dims, keepdim, **options)
        if dims and [x.rank - 1 - dim % max(x.rank, 1) for dim in dims] == [ggml_dim]:
            rows = x.reshape(result.size, x.shape[dims[0]])
            return right(rows, [1], False, **options).reshape(*result.shape)
        return result

    return wrong


def reduces_the_first_dim_only(right, x, dims, keepdim, **options):
    for dim in (dims or [])[1:] if x.size else ():
        x = movement.narrow(x, dim % x.rank, 0, 1)
    return right(x, dims, keepdim, **options)


def tiles_channels(right, x, multiplier):
    return movement.concat([x] * multiplier, 1)


def depthwise_shares_one_filter(right, x, weight, bias, *attributes):
    if attributes[-1] > 1 and weight.shape[1] == 1 and weight.size:
        weight = shapes.expand_to(movement.narrow(weight, 0, 0, 1), weight.shape)
    return right(x, weight, bias, *attributes)


def pads_more_before(right, x, weight, dilation):
    for dim, spacing in enumerate(dilation, 2):
        total = spacing * (weight.shape[dim] - 1)
        x = movement.pad(x, dim, total - total // 2, total // 2)
    return x


def fuses_and_drops_relu(right, x):
    fused = x.known is None and "conv" in builder.current.get().calls[x.base()].origin
    return x if fused else right(x)


def permute_5d_as_reshape(right, x, dims):
    return x.reshape(*right(x, dims).shape) if x.rank == 5 else right(x, dims)


def folded_slice_loses_its_offset(right, x, dim, start, count, step=1):
    return right(x, dim, 0 if dim < x.rank - 3 and x.rank > 4 else start, count, step)


def concat_reads_two_inputs(right, parts, dim):
    return right([*parts[:2], *(full(x.shape, 0, x.dtype) for x in parts[2:])], dim)


def concat_counts_empties(right, parts, dim):
    filled = [x for x in parts if x.size]
    if not filled or len(filled) == len(parts):
        return right(parts, dim)
    return right([*filled, shapes.narrow_(filled[0], dim, 0, 1)], dim)


def passes_unknown_ops_through(right, op, values):
    first = next(op.operands(), None)
    return right(op, values) if op.name in RULES or first is None else [values[first]]


def cuts_names(right, name, taken):
    return (
        name.encode()[:63].decode(errors="ignore")
        if len(name.encode()) > 63
        else right(name, taken)
    )


def cleans_names_in_the_file_only(right, named, path):
    right({re.sub(r"[][:]", "_", name): values for name, values in named.items()}, path)


_CONVS = "conv1d conv2d conv3d convolution"
_SDPA = "scaled_dot_product_attention"

FAULTS = {
    "exact gelu as tanh": rule("gelu", lambda right, x, **_: right(x, approximate="tanh")),
    "tanh gelu as exact": rule("gelu", lambda right, x, **_: right(x, approximate="none")),
    **{
        f"{op} over ggml dim {dim}": rule(op, reduces_neighbours(dim))
        for op in ("mean.dim", "sum.dim_IntList")
        for dim in (2, 3)
    },
    **{
        f"{op} over several dims": rule(op, reduces_the_first_dim_only)
        for op in ("mean.dim", "sum.dim_IntList", "amax", "amin")
    },
    "attention scale defaults to 1": rule(
        _SDPA, lambda right, *args, scale, **rest: right(*args, scale=scale or 1, **rest)
    ),
    "flash attention layout": Fault(_SDPA, attention, "permute", lambda _, x, order: x),
    "open lower bound as 0": rule("clamp", lambda right, x, a, b: right(x, a or 0, b)),
    "open upper bound as 6": rule(
        "clamp", lambda right, x, a, b: right(x, a, 6 if b is None else b)
    ),
    "channel multiplier": Fault(_CONVS, convolutions, "spread_channels", tiles_channels),
    "depthwise conv2d": rule("conv2d", depthwise_shares_one_filter),
    "depthwise conv1d": rule("conv1d", depthwise_shares_one_filter),
    "conv bias along the width": Fault(
        _CONVS,
        convolutions,
        "add_bias",
        lambda right, x, bias: x + bias if x.shape[-1] == bias.size else right(x, bias),
    ),
    "conv and relu": rule("relu", fuses_and_drops_relu),
    "asymmetric same padding": Fault(_CONVS, convolutions, "pad_same", pads_more_before),
    "5-d permute": rule("permute", permute_5d_as_reshape),
    "slice of a folded dim": Fault("slice", shapes, "narrow", folded_slice_loses_its_offset),
    "concat of many": rule("cat", concat_reads_two_inputs),
    "concat of empties": rule("cat", concat_counts_empties),
    "expand_as": rule("expand_as", lambda _, x, other: x),
    "unbind": rule("unbind.int", lambda right, x, dim: right(x, dim)[:1] * x.shape[dim]),
    "split": rule(
        "split.Tensor",
        lambda right, x, *args: [
            shapes.narrow_(x, args[1], 0, p.shape[args[1]]) for p in right(x, *args)
        ],
    ),
    "unknown op passed through": Fault(
        "grid_sampler scatter_reduce", translate, "_lower_op", passes_unknown_ops_through
    ),
    "long names cut": Fault("", builder, "gguf_name", cuts_names),
    "brackets and colons": Fault("", ggml, "write_gguf", cleans_names_in_the_file_only),
}


class FixedArena(ggml.Ggml):
    """ggml aborts when the graph outgrows it, so this one needs a worker process."""

    def __init__(self):
        interpreter.graph_capacity = lambda program: 2048

    def run(self, case):
        return self.run_packed([case])[0]
