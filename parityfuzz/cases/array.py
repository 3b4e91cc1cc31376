"""A tensor's values as plain bytes, so that a case needs no framework until it runs."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray


@functools.cache
def numpy_dtype(name: str) -> Any:
    """The NumPy dtype of a torch dtype's name. Raises TypeError where there is none."""
    import numpy as np

    if name == "bfloat16" or name.startswith("float8"):
        import ml_dtypes  # noqa: F401  (registers these names with NumPy)
    return np.dtype(name)


@functools.cache
def dtype_name(dtype: Any) -> str:
    """Of a torch or NumPy dtype."""
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


class Array:
    """Row-major values. `dtype` is torch's name for the type, such as "float32" or "bool"."""

    __slots__ = ("data", "dtype", "shape")

    def __init__(self, dtype: str, shape: tuple[int, ...], data: bytes) -> None:
        self.dtype, self.shape, self.data = dtype, shape, data

    @classmethod
    def of(cls, value: Any) -> Array:
        """Copy a torch tensor, or anything that NumPy can read."""
        if hasattr(value, "untyped_storage"):
            return cls._of_tensor(value)
        import numpy as np

        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            raise TypeError(f"expected a tensor or an array, got {type(value).__name__}")
        return cls(dtype_name(array.dtype), array.shape, array.tobytes())

    @classmethod
    def _of_tensor(cls, tensor: torch.Tensor) -> Array:
        try:
            data = _as_numpy(tensor).tobytes()
        except TypeError:  # NumPy lacks this dtype
            import torch

            flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
            data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
        return cls(dtype_name(tensor.dtype), tuple(tensor.shape), data)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def numpy(self) -> NDArray[Any]:
        """A read-only view."""
        return self.flat().reshape(self.shape)

    def flat(self) -> NDArray[Any]:
        import numpy as np

        return np.frombuffer(self.data, numpy_dtype(self.dtype))

    def torch(self) -> torch.Tensor:
        """A fresh contiguous tensor, in storage that torch allocated."""
        import torch

        tensor = torch.empty(self.shape, dtype=getattr(torch, self.dtype))
        if tensor.nbytes != len(self.data):
            raise ValueError(f"{len(self.data)} bytes do not fill {self!r}")
        ctypes.memmove(tensor.data_ptr(), self.data, len(self.data))
        return tensor

    def __reduce__(self) -> tuple[type[Array], tuple[str, tuple[int, ...], bytes]]:
        return Array, (self.dtype, self.shape, self.data)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Array):
            return False
        return self.data == other.data and self.dtype == other.dtype and self.shape == other.shape

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape, self.data))

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def _as_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    if tensor._is_zerotensor():  # a gradient with no memory, of which NumPy would read garbage
        tensor = tensor.clone()
    try:
        return tensor.numpy()
    except (RuntimeError, TypeError):  # `force` costs four more calls, and few tensors need it
        return tensor.numpy(force=True)
