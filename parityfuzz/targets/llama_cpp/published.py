"""Keys that published checkpoints have in config.json, and that transformers no longer writes.

The converter needs them, so without them it would refuse these models, or assume other values.
Each only repeats what the config or its model's code says.
"""

from collections.abc import Callable
from typing import Any


def _rotary_share(config: Any) -> float:
    return float(config.rope_parameters.get("partial_rotary_factor", 1.0))


def _falcon(config: Any) -> dict[str, Any]:
    return {"num_kv_heads": 1} if config.multi_query and not config.new_decoder_architecture else {}


def _sigmoid_router(config: Any) -> dict[str, Any]:
    kinds = getattr(config, "mlp_layer_types", None)
    dense = {"first_k_dense_replace": [*kinds, "sparse"].index("sparse")} if kinds else {}
    return {"scoring_func": "sigmoid"} | dense


def _interleaved_sections(config: Any) -> dict[str, Any]:
    """Of time, height and width, which are all the same position for text."""
    pairs = int(config.head_dim * _rotary_share(config)) // 2
    sections = [len(range(first, pairs, 3)) for first in range(3)]
    return {"rope_parameters": config.rope_parameters | {"mrope_section": sections}}


def _hunyuan(config: Any) -> dict[str, Any]:
    keys = {"moe_intermediate_size": config.intermediate_size, "moe_topk": config.moe_topk}
    return {k: [x] * config.num_hidden_layers for k, x in (keys | {"num_shared_expert": 1}).items()}


_KEYS: dict[str, Callable[[Any], dict[str, Any]]] = {
    **dict.fromkeys(("gpt2", "gpt-sw3"), lambda x: {"n_ctx": x.n_positions}),
    **dict.fromkeys(("cohere2", "gpt_neox"), lambda x: {"rotary_pct": _rotary_share(x)}),
    **dict.fromkeys(("qwen3_5_text", "qwen3_5_moe_text"), _interleaved_sections),
    **dict.fromkeys(
        ("deepseek_v3", "deepseek_v32", "dots1", "exaone_moe", "glm4_moe_lite"), _sigmoid_router
    ),
    "falcon": _falcon,
    "falcon_h1": lambda x: {"head_dim": x.hidden_size // x.num_attention_heads},
    "hunyuan_v1_moe": _hunyuan,
    "minimax_m2": lambda x: {
        "rotary_dim": int(x.head_dim * _rotary_share(x)),
        "scoring_func": "sigmoid",
    },
}


def published_keys(config: Any) -> dict[str, Any]:
    return _KEYS[config.model_type](config) if config.model_type in _KEYS else {}
