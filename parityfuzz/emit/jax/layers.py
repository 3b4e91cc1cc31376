"""Rules for products, resizes, norms, attention, recurrent layers and losses."""

import math

import torch

from parityfuzz.emit.jax.call import Call, Rule
from parityfuzz.emit.torch_module import literal


def _linear(call: Call) -> str:
    return "{input} @ {weight}.T" + " + {bias}" * (call.raw("bias") is not None)


def _add_product(product: str) -> Rule:
    def rule(call: Call) -> str:
        scaled = product if call.raw("alpha") == 1 else f"{{alpha}} * ({product})"
        if call.raw("beta") == 0:  # torch does not read `self` then, NaN or not
            return scaled
        return f"{'{beta} * ' * (call.raw('beta') != 1)}{{self}} + {scaled}"

    return rule


def _resize(function: str, shift: float) -> Rule:
    def rule(call: Call) -> str:
        if not call.computes_in.is_floating_point and function != "resize_nearest":
            raise call.refuse("of integers")
        olds, news = call.raw("input" if call.node.op.endswith("vec") else "self"), call.results[0]
        sizes = list(zip(olds.shape[2:], news.shape[2:], strict=True))
        scales = call.raw("scale_factors") or (
            [call.raw("scales")]
            if len(sizes) == 1
            else [call.raw(f"scales_{axis}") for axis in "dhw"[-len(sizes) :]]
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
    spelled = call.uncast("attn_mask") if as_is else "{attn_mask}"
    return f"attention({{query}}, {{key}}, {{value}}, {spelled}, {{is_causal}}, {literal(scale)})"


def _recurrent(call: Call) -> str:
    if call.node.op != f"{call.node.name}.input" or (call.raw("train") and call.raw("dropout")):
        raise call.refuse("of packed sequences, or with dropout")
    is_lstm = call.node.name == "lstm"
    if is_lstm and call.raw("hx")[0].shape != call.raw("hx")[1].shape:
        raise call.refuse("with projections")
    given = f"{{input}}, {'{hx}' if is_lstm else '[{hx}]'}, {{params}}"
    ways = 1 + call.raw("bidirectional")
    return f"recurrent({call.node.name}_cell, {given}, {ways}, {{batch_first}})"


def _reduced(call: Call, losses: str) -> str:
    losses = f"{{weight}} * ({losses})" if "weight" in call.tensors else losses
    return {0: losses, 1: f"jnp.mean({losses})", 2: f"jnp.sum({losses})"}[call.raw("reduction")]


def _binary_loss(call: Call) -> str:
    yes = "{pos_weight} * " * ("pos_weight" in call.tensors) + "{target} * jax.nn.softplus(-{self})"
    return _reduced(call, yes + " + (1 - {target}) * jax.nn.softplus({self})")


def _class_loss(call: Call) -> str:
    logs = "{self}"
    if call.node.name == "cross_entropy_loss":
        logs = f"jax.nn.log_softmax({{self}}, {min(1, call.raw('self').ndim - 1)})"
    target = "{target}" if call.raw("target").is_floating_point() else call.uncast("target")
    options = f"{{reduction}}, {{ignore_index}}, {call.raw('label_smoothing') or 0.0!r}"
    return f"class_loss({logs}, {target}, {{weight}}, {options}).reshape({{shape}})"


def _distances(call: Call) -> str:
    gaps = call.rooted("{x1}[..., None, :] - {x2}[..., None, :, :]")
    return f"jnp.linalg.vector_norm({gaps}, ord={{p}}, axis=-1)"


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
    **{f"upsample_nearest{n}d": _resize("resize_nearest", 0.0) for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": _resize("resize_nearest", 0.5) for n in (1, 2)},
    "upsample_linear1d": _resize("resize_linear", 0.5),
    "upsample_bilinear2d": _resize("resize_linear", 0.5),
    "upsample_trilinear3d": _resize("resize_linear", 0.5),
    "upsample_bicubic2d": _resize("resize_cubic", 0.5),
    "layer_norm": "affine(standardize({input}, len({normalized_shape}), {eps}), {weight}, {bias})",
    "rms_norm": _rms_norm,
    "group_norm": "group_norm({input}, {num_groups}, {weight}, {bias}, {eps})",
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
    **dict.fromkeys(("lstm", "gru"), _recurrent),
    "cosine_similarity": "cosine_similarity({x1}, {x2}, {dim}, {eps})",
    "cdist": _distances,
    "mse_loss": lambda call: _reduced(call, "jnp.square({self} - {target})"),
    "binary_cross_entropy_with_logits": _binary_loss,
    **dict.fromkeys(("cross_entropy_loss", "nll_loss_nd"), _class_loss),
}
