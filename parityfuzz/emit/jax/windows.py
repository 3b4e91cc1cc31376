"""Rules for convolutions, pools and other windows.

ATen pads a window evenly and has no holes in its operand. `lax` can do both, so in its spelling a
window takes in the padding and spacing that come before it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from parityfuzz.emit.jax.call import Call, Rule

Pairs = list[tuple[int, int]]
_COMBINERS = {"sum": "lax.add", "amax": "lax.max", "amin": "lax.min"}


@dataclass(frozen=True)
class _Operand:
    """What a window slides over. Each list has an item for every axis."""

    source: str
    padding: Pairs
    dilation: list[int]


def pad_pairs(call: Call) -> Pairs:
    """The widths of one of ATen's pads, for every axis."""
    widths = call.raw("pad" if call.raw("padding") is None else "padding")
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    return [(0, 0)] * (call.raw("self").ndim - len(pairs)) + pairs


def spacing(call: Call) -> tuple[float, list[int]] | None:
    """The filler and the dilation, where `call` only puts a constant between its `src`."""
    holes = call.maker("self") if call.node.name == "slice_scatter" else None
    if holes is None or holes.node.name not in ("zeros", "full"):
        return None
    side, step = call.raw("self").shape[call.raw("dim")], call.raw("step")
    places = range(side)[call.raw("start") : call.raw("end") : step]
    if not places or (places[0], places[-1]) != (0, side - 1):
        return None
    dilation = [1] * call.raw("self").ndim
    dilation[call.raw("dim")] = step
    return holes.raw("fill_value") or 0, dilation


def _operand(call: Call, reader: Call, name: str, filler: float, padding: Pairs) -> _Operand:
    """The argument `name` of `reader`, for the window `call`, which pads with `filler`."""
    rank, dtype = reader.raw(name).ndim, reader.raw(name).dtype
    padding = [(0, 0)] * (rank - len(padding)) + padding
    found = _Operand(call.operand(reader.node.args[name]), padding, [1] * rank)
    if any(map(any, padding)):  # it is for the compiler to join two paddings
        return found
    maker = reader.maker(name)
    is_pad = maker and maker.node.name in ("pad", "constant_pad_nd")
    is_constant = maker and is_pad and maker.raw("mode") in (None, "constant")
    if maker and is_constant and (maker.raw("value") or 0) == filler and maker.raw("self").numel():
        source = call.operand(maker.node.args["self"])
        found, maker = replace(found, source=source, padding=pad_pairs(maker)), maker.maker("self")
    spaced = maker and spacing(maker)
    if maker and spaced and spaced[0] == filler and maker.raw("src").dtype == dtype:
        found = replace(found, source=call.operand(maker.node.args["src"]), dilation=spaced[1])
    return found


def _keywords(**dilations: Sequence[int]) -> str:
    return "".join(f", {name}={tuple(one)}" for name, one in dilations.items() if max(one) > 1)


def _identity(kind: str, dtype: torch.dtype) -> float:
    if kind == "sum":
        return 0
    if dtype.is_floating_point:
        return -math.inf if kind == "amax" else math.inf
    return torch.iinfo(dtype).min if kind == "amax" else torch.iinfo(dtype).max


def _reduce_window(
    kind: str, start: str, x: _Operand, kernel: list[int], stride: list[int], dilation: list[int]
) -> str:
    """The last three are for the last axes."""
    kernel, stride, dilation = (
        [1] * (len(x.padding) - len(one)) + one for one in (kernel, stride, dilation)
    )
    window = f"{tuple(kernel)}, {tuple(stride)}, {x.padding}"
    keywords = _keywords(base_dilation=x.dilation, window_dilation=dilation)
    return f"lax.reduce_window({x.source}, {start}, {_COMBINERS[kind]}, {window}{keywords})"


def _start(call: Call, kind: str) -> str:
    """A NumPy number, since JAX differentiates a window only if it sees the identity."""
    return f"np.array({str(_identity(kind, call.computes_in)).replace('inf', 'np.inf')}, {{dtype}})"


def _reduction(kind: str) -> Rule:
    """Over the windows of `unfold`, it is `reduce_window`."""

    def rule(call: Call) -> str:
        unfold, rank = call.maker("self"), call.raw("self").ndim
        is_last = call.raw("dim") in ([-1], [rank - 1]) and not call.raw("keepdim")
        has_numbers = call.computes_in != torch.bool and call.raw("self").numel()
        sums_halves = kind == "sum" and call.computes_in.itemsize == 2  # it would round each step
        if not (unfold and unfold.node.name == "unfold" and is_last and has_numbers) or sums_halves:
            return f"jnp.{kind}({{self}}, {{over}})"
        after = [1] * (rank - 2 - unfold.raw("dimension") % (rank - 1))
        x = _operand(call, unfold, "self", _identity(kind, call.computes_in), [])
        kernel, stride = ([unfold.raw(name), *after] for name in ("size", "step"))
        return _reduce_window(kind, _start(call, kind), x, kernel, stride, [1])

    return rule


def _per_axis(call: Call, name: str, axes: int, default: list[int] | None = None) -> list[int]:
    value = call.raw(name) or default or [0]
    return [value] * axes if isinstance(value, int) else list(value) * (axes // len(value))


def _convolution(call: Call) -> str:
    kernel = call.raw("weight").shape[2:]
    if not call.raw("input").numel() or not call.raw("weight").numel():
        raise call.refuse("of empty tensors")
    axes, given, weight = len(kernel), call.raw("padding"), "{weight}"
    stride, dilation = (_per_axis(call, name, axes, [1]) for name in ("stride", "dilation"))
    spans = [(size - 1) * step for size, step in zip(kernel, dilation, strict=True)]
    if isinstance(given, str):
        padding = [(span // 2, span - span // 2) if given == "same" else (0, 0) for span in spans]
    else:
        padding = [(pad, pad) for pad in _per_axis(call, "padding", axes)]
    if call.raw("transposed") or "transpose" in call.node.name:
        amounts = zip(spans, padding, _per_axis(call, "output_padding", axes), strict=True)
        x = _Operand("{input}", [(s - p, s - p + more) for s, (p, _), more in amounts], stride)
        stride, weight = [1] * axes, "transposed_kernel({weight}, {groups})"
    else:
        x = _operand(call, call, "input", 0, padding)
        if any(map(any, x.padding[:-axes])) or max(x.dilation[:-axes]) > 1:  # of the channels
            x = _Operand("{input}", padding, [1] * axes)
    keywords = _keywords(lhs_dilation=x.dilation[-axes:], rhs_dilation=dilation)
    keywords += ", feature_group_count={groups}" * (call.raw("groups") > 1)
    is_single: bool = call.raw("input").ndim == axes + 1
    window = f"{tuple(stride)}, {x.padding[-axes:]}{keywords}"
    y = f"lax.conv_general_dilated({x.source}{'[None]' * is_single}, {weight}, {window})"
    return y + "[0]" * is_single + f" + {{bias}}[:{', None' * axes}]" * ("bias" in call.tensors)


def _pool(axes: int) -> Rule:
    def rule(call: Call) -> str:
        kernel = _per_axis(call, "kernel_size", axes)
        stride = _per_axis(call, "stride", axes, kernel)
        dilation, pads = _per_axis(call, "dilation", axes, [1]), _per_axis(call, "padding", axes)
        padding, counted = [], []
        for i, pad in enumerate(pads):
            old, new = call.raw("self").shape[i - axes], call.results[0].shape[i - axes]
            after = max((new - 1) * stride[i] + (kernel[i] - 1) * dilation[i] + 1 - old - pad, 0)
            padding.append((pad, after))  # ceil_mode may read past the padding
            counted.append((pad, min(pad, after)) if call.raw("count_include_pad") else (0, 0))
        kind = "amax" if "max" in call.node.name else "sum"
        x = _operand(call, call, "self", _identity(kind, call.computes_in), padding)
        pooled = _reduce_window(kind, _start(call, kind), x, kernel, stride, dilation)
        rank = len(x.padding)
        if len(call.results) > 1:
            ranks = _Operand("x", [(0, 0)] * (rank - axes) + padding, [1] * rank)
            best = _reduce_window(kind, "np.array(-1, x.dtype)", ranks, kernel, stride, dilation)
            return f"{pooled}, pooled_positions({{self}}, {axes}, lambda x: {best})"
        if kind == "amax":
            return pooled
        if not call.computes_in.is_floating_point:
            raise call.refuse("of integers")
        if call.raw("divisor_override") or counted == padding:
            return f"{pooled} / {call.raw('divisor_override') or math.prod(kernel)}"
        sides = zip(call.raw("self").shape[-axes:], counted, strict=True)
        ones = f"jnp.ones({tuple(side + sum(pair) for side, pair in sides)}, {{dtype}})"
        rest = [(a - c, b - d) for (a, b), (c, d) in zip(padding, counted, strict=True)]
        counts = _Operand(ones, rest, [1] * axes)
        return f"{pooled} / {_reduce_window(kind, _start(call, kind), counts, kernel, stride, [1])}"

    return rule


def _adaptive_max_pool(axes: int) -> str:
    values, ranks = (f"adaptive_pool({x}, jnp.max, {{shape}}[-{axes}:])" for x in ("{self}", "x"))
    return f"{values}, pooled_positions({{self}}, {axes}, lambda x: {ranks})"


RULES: dict[str, Rule] = {
    **{kind: _reduction(kind) for kind in _COMBINERS},
    "convolution": _convolution,
    **{f"conv{kind}{n}d": _convolution for kind in ("", "_transpose") for n in (1, 2, 3)},
    **{f"{kind}_pool{n}d": _pool(n) for kind in ("max", "avg") for n in (1, 2, 3)},
    **{
        f"{prefix}adaptive_avg_pool{n}d": f"adaptive_pool({{self}}, jnp.mean, {{shape}}[-{n}:])"
        for prefix in ("", "_")
        for n in (1, 2, 3)
    },
    **{f"max_pool{n}d_with_indices": _pool(n) for n in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": _adaptive_max_pool(n) for n in (1, 2, 3)},
    "col2im": "col2im({self}, {output_size}, {kernel_size}, {dilation}, {padding}, {stride})",
}
