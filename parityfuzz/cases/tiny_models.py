"""A tiny config and a seeded model for any model type of transformers.

Sizes are known by the names of their fields, never by the model. Every other field keeps its
default, so the model computes as its full-size original does.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

VOCABULARY, WIDTH, HEADS = 96, 64, 4
MOST_WEIGHTS, _MOST_LAYERS = 8_000_000, 8
_LAYERS = r"num_hidden_layers|n_layers?|num_(decoder_)?layers|(en|de)coder_layers"
_KV_HEADS = r"(swa_)?num_key_value_heads|num_kv_heads|kv_n_heads"
# The first pattern that fits a field's whole name gives its size. Widths are for a model of WIDTH.
_WIDTHS = {
    r"(backbone_)?hidden_size|n_embd|d_model|embed_dim|(word_embed_proj_|emb_)?dim": 64,
    r"embedding_size": 64,
    r"mamba_d_ssm": 128,
    r"(moe|shared)_\w*intermediate_size|\w+_lora_rank": 32,
    r"\w*intermediate_size\w*|n_inner|d_ff|dff|\w*ffn_(hidden_size|dim)|hidden_dim": 128,
    r"qk_rope_head_dim": 8,
    r"mamba_head_dim": 32,
    r"\w*head_dim|d_kv|d_head|kv_channels|query_pre_attn_scalar": 16,
    r"hidden_size_per_layer_input|router_hidden_size|block_multiple_of": 32,
    r"(laurel|loop_gate)_rank|hc_lowrank|rotary_dim": 8,
}
_COUNTS = {
    r"\w*vocab_size(_per_layer_input|_base)?": VOCABULARY,
    r"(linear_)?num_key_heads|o_groups": 2,
    r"\w*(num|n)_(attention_|value_)?heads?|(en|de)coder_attention_heads": HEADS,
    r"\w*state_size|mamba_d_state|(mamba_)?chunk_size": 16,
    r"first_k_dense_replace|num_dense_layers|(mamba_)?n_groups|topk_group": 1,
    r"n_group|split_ngram_parts": 2,
    r"num_kv_shared_layers": 0,
}
# A config may leave these at None, though its model needs them.
_EXPERTS = {
    r"(moe_)?num_(local_)?experts|n_routed_experts": 8,
    r"num_experts_per_tok|top_k_experts|moe_k|moe_top_?k": 2,
    r"moe_intermediate_size": 32,
    r"n_shared_experts": 1,
}
# A model of pictures or sound has one of these fields. It may give a size for each of its stages.
_OF_SIGNALS = (
    "num_channels",
    "image_size",
    "backbone_config",
    "conv_dim",
    "num_mel_bins",
    "codebook_size",
)
_MOST_IN_SIGNALS = {
    r"(pretrain_)?image_size|max_length|codebook_size|conv_dim|decoder_hidden_size": 64,
    r"(fusion|reassemble)_hidden_size|(auxiliary|aspp_out|\w+coder_in)_channels": 64,
    r"(neck_)?hidden_sizes|stage_\w+_channels|encoder_hidden_dim|upsample_groups": 64,
    r"max_source_positions|num_queries": 20,
    r"embed_dim": 16,  # it doubles at each stage
    r"num_conv_pos_embeddings|groups_width|num_filters|encoder_hidden_size": 8,
    r"num_frames|num_(conv_pos_embedding_)?groups|num_quantizers|n_codebooks": 4,
    r"window_size|depths?|n_attn_blocks|num_block_repeats|\w+coder_num_hidden_layers": 2,
}


def tiny_settings(model_type: str, scale: int = 1) -> dict[str, Any]:
    """The arguments that make a model type's config small. `scale` multiplies its widths."""
    import transformers

    return _settings(transformers.CONFIG_MAPPING[model_type](), scale)


def tiny_config(model_type: str, **fields: Any) -> Any:
    import transformers

    return transformers.AutoConfig.for_model(model_type, **tiny_settings(model_type) | fields)


def seeded_model(config: Any, seed: int = 0, auto: str = "AutoModelForCausalLM") -> Any:
    """In float32 and eval mode. A weight's values depend on its name, and not on other weights."""
    import torch
    import transformers

    os.environ.setdefault("USE_HUB_KERNELS", "0")  # or the `kernels` package downloads some
    with torch.random.fork_rng([]), _refusing_large_models(), torch.no_grad():
        torch.manual_seed(seed)
        model = getattr(transformers, auto).from_config(
            config, attn_implementation="eager", dtype=torch.float32
        )
        # Biases, gains and trained buffers start at 0 or 1, which would hide a lost one.
        saved, trained = model.state_dict(), dict(model.named_parameters())
        for name, buffer in model.named_buffers():
            if (
                name in saved
                and buffer.is_floating_point()
                and set(buffer.unique().tolist()) < {0, 1}
            ):
                trained[name] = buffer
        for name, weight in trained.items():
            torch.default_generator.manual_seed(zlib.crc32(name.encode(), seed))
            if weight.ndim > 1 and weight.numel():
                is_kernel = weight.ndim > 3 or "conv" in name
                weight.normal_(0, (weight[0].numel() if is_kernel else weight.shape[-1]) ** -0.5)
            elif weight.is_floating_point():
                weight += torch.empty_like(weight).uniform_(-0.3, 0.3)
    return model.eval()


@contextlib.contextmanager
def _refusing_large_models() -> Iterator[None]:
    """As each weight is made, before its memory is touched."""
    import torch

    sizes = []

    def count(module: Any, name: str, weight: Any) -> None:
        sizes.append(weight.numel())
        if sum(sizes) > MOST_WEIGHTS:
            raise ValueError(f"the model is not tiny: {type(module).__name__} is too large")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def counts_layers(field: str) -> bool:
    return bool(re.fullmatch(_LAYERS, field))


def _settings(full: Any, scale: int) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    layers = []
    for field in dataclasses.fields(full):
        name, value = field.name, field.default
        if name in full.sub_configs and (part := getattr(full, name)) is not None:
            named = {"model_type": part.model_type} if part.model_type else {}
            settings[name] = named | _settings(part, scale)
        elif counts_layers(name) and type(value) is int:
            layers.append(name)
        elif (size := _size(full, name, value, scale)) is not None:
            settings[name] = size
    settings |= _fewest_layers(full, settings, layers)
    is_of_signals = any(hasattr(full, name) for name in _OF_SIGNALS)
    return settings | _signal_settings(full) if is_of_signals else settings


def _signal_settings(full: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for field in dataclasses.fields(full):
        name, value = field.name, getattr(full, field.name)
        most = next((n for key, n in _MOST_IN_SIGNALS.items() if re.fullmatch(key, name)), None)
        if isinstance(value, (list, tuple)) and (most or name.endswith("_heads")):
            settings[name] = [min(one, most or 2) for one in value]
        elif most and type(value) is int:
            settings[name] = min(value, most)
        elif type(value) is bool and value != field.default:  # as a model sets up its backbone
            settings[name] = value
        elif name.endswith("out_indices") and len(value or ()) > 1:  # the layers that a head reads
            is_staged = hasattr(full, "depths")
            settings[name.lstrip("_")] = list(value if is_staged else range(len(value)))
            settings |= {} if is_staged else {"num_hidden_layers": len(value)}
    return settings


def _size(full: Any, name: str, value: Any, scale: int) -> int | None:
    def looked_up(table: dict[str, int]) -> int | None:
        return next((size for key, size in table.items() if re.fullmatch(key, name)), None)

    if re.search(r"_token_(id|index)$", name):
        ids = value if isinstance(value, list) else [value or 0]
        return zlib.crc32(name.encode()) % VOCABULARY if max(ids) >= VOCABULARY else None
    if (
        value is None
        and name in ("head_dim", "num_key_value_heads")
        and vars(full).get(name) is None
    ):
        value = WIDTH  # nothing derives it, and every checkpoint sets it
    if type(value) is not int:
        return looked_up(_EXPERTS) if value is None else None
    if re.fullmatch(_KV_HEADS, name):
        is_shared = value != vars(full).get("num_attention_heads")
        return min(value, HEADS // 2) if is_shared else HEADS
    if width := looked_up(_WIDTHS):
        width *= vars(full).get("expand", 1) if name == "head_dim" else 1  # a state space's heads
        if "intermediate" in name and value == 4 * vars(full).get("hidden_size", 0):
            width = 4 * WIDTH  # code for such a model may take that for granted
        return width * scale if value > 0 else None
    count = looked_up(_COUNTS | _EXPERTS)
    return None if count is None else min(count, value)


def _fewest_layers(full: Any, settings: dict[str, Any], names: list[str]) -> dict[str, int]:
    """Enough for each kind of layer that the full model has, as in five local and one global."""
    wanted, most = _kinds_of_layer(full), (-1, 2)
    for count in range(2, _MOST_LAYERS + 1) if wanted and names else ():
        with contextlib.suppress(Exception):  # each config class has its own errors
            tiny = type(full)(**settings | dict.fromkeys(names, count))
            most = max(most, (len(_kinds_of_layer(tiny) & wanted), count), key=lambda one: one[0])
        if most[0] == len(wanted):
            break
    return dict.fromkeys(names, most[1])


def _kinds_of_layer(config: Any) -> set[tuple[str, str]]:
    names = ("layer_types", "mlp_layer_types", "layers_block_type", "no_rope_layers")
    return {(name, str(kind)) for name in names for kind in getattr(config, name, None) or ()}
