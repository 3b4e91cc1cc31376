"""What a call shows besides its outputs. repro.py quotes these, so they need nothing but torch."""

from collections.abc import Sequence
from typing import Any

import torch


def output_weights(output: torch.Tensor) -> torch.Tensor:
    """Uneven, since under equal weights the gradient of a softmax or a norm is zero."""
    return (torch.arange(output.numel()) % 7 + 1).div(4).to(output.dtype).view(output.shape)


def gradients_of(outputs: Sequence[Any], leaves: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Of the weighted sum of all outputs."""
    outputs = [output for output in outputs if getattr(output, "requires_grad", False)]
    if not outputs:
        return [torch.zeros_like(leaf) for leaf in leaves]
    weights = [output_weights(output) for output in outputs]
    return list(torch.autograd.grad(outputs, leaves, weights, materialize_grads=True))


def shared_storages(outputs: Sequence[Any], inputs: Sequence[Any]) -> list[tuple[int, int]]:
    """The number of each output and input that lie in one storage."""
    return [
        (o, i)
        for o, output in enumerate(outputs)
        if isinstance(output, torch.Tensor) and output.numel()
        for i, given in enumerate(inputs)
        if output.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
    ]


def overlapping(first: torch.Tensor, second: torch.Tensor) -> list[torch.Tensor]:
    """Both in one storage, each at its own offset. Where they meet, they have `second`'s values."""
    storage = first.new_zeros(max(x.storage_offset() + x.numel() for x in (first, second)))
    return [
        storage.as_strided(x.shape, x.stride(), x.storage_offset()).copy_(x)
        for x in (first, second)
    ]
