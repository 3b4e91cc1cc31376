"""Pads of every mode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parityfuzz.lowering.algebra import movement
from parityfuzz.lowering.algebra.dtypes import number
from parityfuzz.lowering.algebra.movement import take
from parityfuzz.lowering.algebra.tensor import Tensor
from parityfuzz.lowering.rules.registry import rule


@rule("pad")
def pad(x: Tensor, amounts: Sequence[int], mode: str, value: float | None) -> Tensor:
    pairs = zip(amounts[::2], amounts[1::2], strict=True)
    for dim, (before, after) in zip(reversed(range(x.rank)), pairs, strict=False):
        if mode == "constant":
            x = movement.pad(x, dim, before, after, 0 if value is None else number(value, x.dtype))
        elif before or after:
            x = take(x, dim, _padded_indices(x.shape[dim], before, after, mode))
    return x


def _padded_indices(size: int, before: int, after: int, mode: str) -> Any:
    places = np.arange(-before, size + after)
    if mode == "replicate":
        return places.clip(0, size - 1)
    if mode == "reflect":
        return size - 1 - np.abs(size - 1 - np.abs(places))
    first = max(-before, 0)  # a circular pad wraps what is left after cropping
    return first + (places - first) % (size - first + min(after, 0))


rule("constant_pad_nd")(lambda x, amounts, value: pad(x, amounts, "constant", value))
for _dims in ("1d", "2d", "3d"):
    rule(f"reflection_pad{_dims}")(lambda x, amounts: pad(x, amounts, "reflect", None))
    rule(f"replication_pad{_dims}")(lambda x, amounts: pad(x, amounts, "replicate", None))
