"""The user's tensors on their way to a target's process, with their strides."""

import zlib
from collections.abc import Sequence
from typing import Any

import torch

from parityfuzz.cases.array import Array, dtype_name
from parityfuzz.checks.shipped.flat import placed
from parityfuzz.checks.shipped.messages import Call

_ALIGNMENT = 64  # of an offset, only the remainder by this can matter to a kernel


def packed(tensors: Sequence[torch.Tensor], numbers: Sequence[float] = ()) -> Call:
    sharing: dict[object, list[torch.Tensor]] = {}
    for tensor in tensors:
        sharing.setdefault(_memory(tensor), []).append(tensor)
    storages, places = list[Array](), {}
    for memory, group in sharing.items():
        start = min(int(x.storage_offset()) for x in group) // _ALIGNMENT * _ALIGNMENT
        span = max(map(_end, group)) - start if group[0].numel() else 0
        places[memory] = len(storages), start
        storages.append(Array.of(group[0].detach().as_strided((span,), (1,), start)))
    placements = []
    for x in tensors:
        number, start = places[_memory(x)]
        offset = int(x.storage_offset()) - start if x.numel() else 0
        placements.append((number, tuple(x.shape), x.stride(), offset, x._base is not None))
    return Call(tuple(storages), tuple(placements), tuple(numbers))


def _memory(tensor: torch.Tensor) -> object:
    return (tensor.untyped_storage().data_ptr(), tensor.dtype) if tensor.numel() else id(tensor)


def _end(tensor: torch.Tensor) -> int:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int(tensor.storage_offset()) + 1 + sum((size - 1) * stride for size, stride in steps)


def unpacked(call: Call, gradients: bool = False) -> tuple[torch.Tensor, ...]:
    """Fresh tensors."""
    return placed([storage.torch() for storage in call.storages], call.placements, gradients)


def unshared(call: Call, gradients: bool = False) -> tuple[torch.Tensor, ...]:
    """Fresh tensors, each in memory of its own."""
    storages = [call.storages[number].torch() for number, *_ in call.placements]
    apart = [(number, *one[1:4], False) for number, one in enumerate(call.placements)]
    return placed(storages, apart, gradients)


def as_array(tensor: torch.Tensor) -> Any:
    """With its strides, where NumPy has its dtype."""
    is_foreign = dtype_name(tensor.dtype).startswith(("bfloat16", "float8"))
    return Array.of(tensor).numpy() if is_foreign else tensor.numpy(force=True)


def checksum(tensor: torch.Tensor) -> int:
    return zlib.crc32(Array.of(tensor).data)
