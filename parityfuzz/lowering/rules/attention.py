"""Scaled dot-product attention."""

import math

from parityfuzz.lowering.algebra.logic import guarded, is_finite, where
from parityfuzz.lowering.algebra.movement import permute
from parityfuzz.lowering.algebra.tensor import Tensor, broadcast_shape, call, expand, single
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.matmuls import dot_rows, product
from parityfuzz.lowering.rules.norms import safe_softmax
from parityfuzz.lowering.rules.registry import float_rule
from parityfuzz.lowering.rules.shapes import above_diagonal, repeat_interleave


@float_rule("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if dropout:
        raise unsupported("it is random with dropout")
    if not key.size or not query.size:
        raise unsupported("its queries or keys are empty")
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    if causal and not scale > 0:
        raise unsupported("torch's own kernels disagree on a causal mask with such a scale")
    if enable_gqa:
        key, value = (
            repeat_interleave(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value)
        )
    if mask is None and not causal:
        result = flash(query, key, value, scale)
    else:  # flash attention would round the mask to float16
        scores = dot_rows(query, key) * scale
        if causal:
            scores = where(above_diagonal(query.shape[-2], key.shape[-2], 0), -math.inf, scores)
        if mask is not None:
            scores = scores + (where(mask, 0, -math.inf) if mask.dtype == "bool" else mask)
        result = product(safe_softmax(scores), value)
    for x in (query, key):
        reason = "a query or a key is not finite, and torch's own kernels disagree there"
        result = guarded(result, 1 - is_finite(x), reason)
    return result


def flash(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    batch = broadcast_shape(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    heads, length, width = math.prod(batch), query.shape[-2], value.shape[-1]
    operands = [
        expand(x, (*batch, *x.shape[-2:])).reshape(heads, *x.shape[-2:])
        for x in (query, key, value)
    ]
    shape = (length, heads, width)  # ggml's result has the heads inside the positions
    result = call("ggml_flash_attn_ext", shape, *operands, None, single(scale), 0.0, 0.0)
    return permute(result, (1, 0, 2)).reshape(*batch, length, width)
