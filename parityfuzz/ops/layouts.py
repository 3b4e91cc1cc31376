"""The same values, elsewhere in memory. repro.py quotes these, so they need nothing of ours."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch


def relaid(inputs: Sequence[Any], layout: str) -> tuple[Any, ...]:
    """With a gap before each element ("sliced"), or with the dims in another order."""

    def one(x: torch.Tensor) -> torch.Tensor:
        if layout == "sliced":
            return torch.stack([torch.zeros_like(x), x], -1).contiguous()[..., 1]
        if x.ndim < 2 or not x.is_contiguous():
            return x.contiguous()
        channels = int(x.ndim > 2)
        return x.movedim(channels, -1).contiguous().movedim(-1, channels)

    return tuple(one(x) if isinstance(x, torch.Tensor) else x for x in inputs)


def relaid_arrays(inputs: Mapping[str, Any], layout: str) -> dict[str, Any]:
    """`relaid`, for a script without torch."""

    def one(x: Any) -> Any:
        if layout == "sliced":
            return np.stack([np.zeros_like(x), x], -1).copy()[..., 1]
        if x.ndim < 2 or not x.flags.c_contiguous:
            return x.copy()
        channels = int(x.ndim > 2)
        return np.moveaxis(np.moveaxis(x, channels, -1).copy(), -1, channels)

    return {name: one(x) for name, x in inputs.items()}


def strided_array(values: Any, strides: Sequence[int], offset: int) -> Any:
    """A copy that lies so in its storage, counted in elements."""
    storage = np.zeros(offset + values.size, values.dtype)
    steps = [stride * values.itemsize for stride in strides]
    view = np.lib.stride_tricks.as_strided(storage[offset:], values.shape, steps)
    view[...] = values
    return view
