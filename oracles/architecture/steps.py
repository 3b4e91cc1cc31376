"""How finely each of ggml's types holds a value."""

import math

import gguf
import torch
from torch import Tensor

FLOATS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def bits_of(type_name: str) -> int:
    """For each value, less the share of its block's scale."""
    block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name.upper()]]
    return 8 * size // block


def step_of(values: Tensor, type_name: str) -> Tensor:
    """At each value, the most that two neighbours of this type lie apart. Blocks run along rows."""
    if type_name in FLOATS:
        facts = torch.finfo(FLOATS[type_name])
        return values.abs().clamp(min=facts.smallest_normal) * facts.eps
    block = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name.upper()]][0]
    width = values.shape[-1]
    padded = torch.nn.functional.pad(values.abs(), (0, -width % block))
    largest: Tensor = padded.unflatten(-1, (math.ceil(width / block), block)).amax(-1)
    levels: int = max(2 ** (bits_of(type_name) - 1) - 1, 1)
    return largest.repeat_interleave(block, -1)[..., :width] / levels
