"""Rules for products, convolutions, pools, resizes, norms and attention."""

import math

import torch

from parityfuzz.emit.jax.call import Call, Rule
from parityfuzz.emit.torch_module import literal


def _per_axis(call: Call, name: str, axes: int, default: list[int] | None = None) -> list[int]:
    value = call.raw(name) or default or [0]
    return [value] * axes if isinstance(value, int) else list(value) * (axes // len(value))


def _linear(call: Call) -> str:
    return "{input} @ {weight}.T" + " + {bias}" * (call.raw("bias") is not None)


def _add_product(product: str) -> Rule:
    def rule(call: Call) -> str:
        scaled = product if call.raw("alpha") == 1 else f"{{alpha}} * ({product})"
        if call.raw("beta") == 0:  # torch does not read `self` then, NaN or not
            return scaled
        return f"{'{beta} * ' * (call.raw('beta') != 1)}{{self}} + {scaled}"

    return rule


def _convolution(call: Call) -> str:
    kernel = call.raw("weight").shape[2:]
    if not call.raw("input").numel() or not call.raw("weight").numel():
        raise call.refuse("of empty tensors")
    stride, dilation = (_per_axis(call, name, len(kernel), [1]) for name in ("stride", "dilation"))
    spans = [(size - 1) * step for size, step in zip(kernel, dilation, strict=True)]
    function, given = "conv", call.raw("padding")
    if isinstance(given, str):
        padding = [(span // 2, span - span // 2) if given == "same" else (0, 0) for span in spans]
    elif call.raw("transposed") or "transpose" in call.node.name:
        pads, more = (_per_axis(call, n, len(kernel)) for n in ("padding", "output_padding"))
        padding = [(s - p, s - p + m) for s, p, m in zip(spans, pads, more, strict=True)]
        function = "conv_transpose"
    else:
        padding = [(pad, pad) for pad in _per_axis(call, "padding", len(kernel))]
    return (
        f"{function}({{input}}, {{weight}}, {{bias}}, {stride}, {padding}, {dilation}, {{groups}})"
    )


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
        window = f"{kernel}, {stride}, {padding}"
        if len(call.results) > 1:
            return f"max_and_index({{self}}, {axes}, lambda x: max_pool(x, {window}, {dilation}))"
        if "max" in call.node.name:
            return f"max_pool({{self}}, {window}, {dilation})"
        if not call.computes_in.is_floating_point:
            raise call.refuse("of integers")
        if call.raw("divisor_override"):
            return f"pool({{self}}, 0, lax.add, {window}) / {{divisor_override}}"
        return f"avg_pool({{self}}, {window}, {counted})"

    return rule


def _adaptive_max_pool(call: Call) -> str:
    axes = int(call.node.name[-2])
    pool = f"lambda x: adaptive_pool(x, jnp.max, {{shape}}[-{axes}:])"
    return f"max_and_index({{self}}, {axes}, {pool})"


def _resize(function: str, shift: float) -> Rule:
    def rule(call: Call) -> str:
        if not call.computes_in.is_floating_point and function != "resize_nearest":
            raise call.refuse("of integers")
        olds, news = call.raw("input" if call.node.op.endswith("vec") else "self"), call.results[0]
        sizes = list(zip(olds.shape[2:], news.shape[2:], strict=True))
        scales = call.raw("scale_factors") or (
            [call.raw("scales")] if len(sizes) == 1 else [call.raw(f"scales_{a}") for a in "hw"]
        )
        if any(s and s != 1 and old == new for s, (old, new) in zip(scales, sizes, strict=True)):
            raise call.refuse("by a scale that keeps the size")  # torch's kernels disagree there
        corners = call.raw("align_corners")
        steps = [
            (old - 1) / max(new - 1, 1) if corners else 1 / scale if scale else old / new
            for scale, (old, new) in zip(scales, sizes, strict=True)
        ]
        x = "{input}" if call.node.op.endswith("vec") else "{self}"
        return f"{function}({x}, {list(news.shape[2:])}, {steps}, {0.0 if corners else shift})"

    return rule


def _rms_norm(call: Call) -> str:
    eps = torch.finfo(call.computes_in).eps if call.raw("eps") is None else call.raw("eps")
    return f"rms_norm({{input}}, {len(call.raw('normalized_shape'))}, {{weight}}, {literal(eps)})"


def _batch_norm(call: Call) -> str:
    if call.raw("training"):
        raise call.refuse("in training")
    return "batch_norm({input}, {running_mean}, {running_var}, {weight}, {bias}, {eps})"


def _instance_norm(call: Call) -> str:
    if not call.raw("use_input_stats"):
        return _batch_norm(call)
    if call.raw("running_mean") is not None:
        raise call.refuse("that updates its statistics")
    return "group_norm({input}, {input}.shape[1], {weight}, {bias}, {eps})"


def _attention(call: Call) -> str:
    if call.raw("dropout_p"):
        raise call.refuse("with dropout")
    scale, mask = call.raw("scale"), call.raw("attn_mask")
    if scale is None:
        scale = 1 / math.sqrt(call.raw("query").shape[-1] or 1)
    as_is = mask is not None and mask.dtype == torch.bool
    spelled = literal(call.node.args["attn_mask"]) if as_is else "{attn_mask}"
    return f"attention({{query}}, {{key}}, {{value}}, {spelled}, {{is_causal}}, {literal(scale)})"


RULES: dict[str, Rule] = {
    "matmul": "{self} @ {other}",
    "mm": "{self} @ {mat2}",
    "bmm": "{self} @ {mat2}",
    "mv": "{self} @ {vec}",
    "dot": "{self} @ {tensor}",
    "outer": "jnp.outer({self}, {vec2})",
    "einsum": "jnp.einsum({equation}, *{tensors})",
    "linear": _linear,
    "addmm": _add_product("{mat1} @ {mat2}"),
    "addmv": _add_product("{mat} @ {vec}"),
    "baddbmm": _add_product("{batch1} @ {batch2}"),
    "convolution": _convolution,
    **{f"conv{kind}{n}d": _convolution for kind in ("", "_transpose") for n in (1, 2, 3)},
    **{f"{kind}_pool{n}d": _pool(n) for kind in ("max", "avg") for n in (1, 2, 3)},
    **{
        f"{prefix}adaptive_avg_pool{n}d": f"adaptive_pool({{self}}, jnp.mean, {{shape}}[-{n}:])"
        for prefix in ("", "_")
        for n in (1, 2, 3)
    },
    **{f"max_pool{n}d_with_indices": _pool(n) for n in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": _adaptive_max_pool for n in (1, 2, 3)},
    **{f"upsample_nearest{n}d": _resize("resize_nearest", 0.0) for n in (1, 2)},
    **{f"_upsample_nearest_exact{n}d": _resize("resize_nearest", 0.5) for n in (1, 2)},
    "upsample_linear1d": _resize("resize_linear", 0.5),
    "upsample_bilinear2d": _resize("resize_linear", 0.5),
    "upsample_bicubic2d": _resize("resize_cubic", 0.5),
    "layer_norm": "affine(standardize({input}, len({normalized_shape}), {eps}), {weight}, {bias})",
    "rms_norm": _rms_norm,
    "group_norm": "group_norm({input}, {num_groups}, {weight}, {bias}, {eps})",
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
}
