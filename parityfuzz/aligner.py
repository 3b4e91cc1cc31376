"""Move a module's misaligned weights to aligned memory.

A safetensors file with an unpadded header is mapped so that its float32 weights lie at addresses
that 4 does not divide. Some CPU kernels then return wrong values, and some crash.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch

__all__ = ["Moved", "align"]


@dataclass(frozen=True)
class Moved:
    """How many tensors `align` moved, and how many bytes of storage it copied for them."""

    tensors: int
    bytes: int


def align(module: torch.nn.Module) -> Moved:
    """Copy the storage of each misaligned CPU parameter and buffer, in place.

    A tensor is misaligned when its element size does not divide its address. It stays the same
    object, with the same bytes, shape, strides, storage offset and grad flags, so ties and
    optimizers keep working. Aligned tensors and the old memory are left alone.

    Raises ValueError where a misaligned tensor shares storage with another tensor of the module,
    because a copy would end that sharing. After this or a failed allocation, nothing has changed.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"align needs a torch.nn.Module, got {type(module).__name__}")
    tensors = dict(_distinct_tensors(module))
    _refuse_shared_storage(tensors)
    copies = [(tensor, _copy(tensor)) for tensor in tensors.values() if _is_misaligned(tensor)]
    for tensor, copy in copies:
        tensor.data = copy
    return Moved(len(copies), sum(copy.untyped_storage().nbytes() for _, copy in copies))


def _distinct_tensors(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    seen = set()
    for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers()):
        if id(tensor) not in seen and _has_cpu_memory(tensor):
            seen.add(id(tensor))
            yield name, tensor


def _has_cpu_memory(tensor: torch.Tensor) -> bool:
    # A subclass with its own dispatch, such as a fake or a distributed tensor, wraps other tensors.
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return (
        not is_wrapper
        and not torch.nn.parameter.is_lazy(tensor)
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not tensor.is_nested
    )


def _is_misaligned(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 0 and tensor.data_ptr() % tensor.element_size() != 0


def _refuse_shared_storage(tensors: dict[str, torch.Tensor]) -> None:
    # By the storage's range, not the tensor's: an empty view has no address of its own.
    storages = ((name, tensor.untyped_storage()) for name, tensor in tensors.items())
    spans = sorted((s.data_ptr(), s.data_ptr() + s.nbytes(), n) for n, s in storages if s.nbytes())
    reach, furthest = 0, ""
    for start, end, name in spans:
        if start < reach and (_is_misaligned(tensors[name]) or _is_misaligned(tensors[furthest])):
            raise ValueError(
                f"cannot align {furthest!r} and {name!r}: they are distinct tensors that share "
                "storage. Tie them as one object, or give each its own copy"
            )
        if end > reach:
            reach, furthest = end, name


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    # The storage is copied as bytes: Tensor.clone() can crash on misaligned elements.
    storage = tensor.untyped_storage().clone()
    with torch.inference_mode(tensor.is_inference()):
        copy = torch.empty(0, dtype=tensor.dtype, device="cpu")
        copy.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        copy = torch._neg_view(copy) if tensor.is_neg() else copy
        return copy.conj() if tensor.is_conj() else copy
