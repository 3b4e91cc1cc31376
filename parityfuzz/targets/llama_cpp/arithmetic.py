"""Where ggml's CPU kernels round."""

import re
from collections.abc import Iterable

from parityfuzz.cases.architecture import Arithmetic
from parityfuzz.cases.base import Option

_FLOATS = ("f32", "f16", "bf16")


def arithmetic_of(weights: Iterable[str], cache: Option, flash_attention: Option) -> Arithmetic:
    """Activations take a type that suits the `weights`, and GELU is a table in float16."""
    met = set(map(_partner, weights))
    coarsest = next((x for x in ("q8_k", "q8_0", "bf16", "f16") if x in met), "f32")
    return Arithmetic(coarsest, "f16" if flash_attention and cache == "f32" else str(cache), "f16")


def _partner(weight: str) -> str:
    if weight in _FLOATS or re.fullmatch(r"i\d+", weight):
        return weight
    return "q8_k" if re.search("_k$|^iq|^tq", weight) else "q8_0"
