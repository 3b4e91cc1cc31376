"""Tensors as source. The large ones go to a file beside the script."""

import numpy as np

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Layout, Leaf
from parityfuzz.families.graph.listing import values_text
from parityfuzz.ops import aten

LITERAL_ELEMENTS = 64


class Literals:
    def __init__(self) -> None:
        self.stored: dict[str, np.ndarray] = {}

    def array(self, name: str, array: Array) -> str:
        dtype = "ml_dtypes.bfloat16" if array.dtype == "bfloat16" else repr(array.dtype)
        if not array.size:
            return f"np.zeros({array.shape}, {dtype})"
        if array.size <= LITERAL_ELEMENTS:
            return f"np.array({values_text(array)}{f', {dtype}' * (array.dtype != 'float64')})"
        return self._store(name, array) + f".astype({dtype})" * (array.dtype == "bfloat16")

    def tensor(self, name: str, array: Array) -> str:
        dtype = f"dtype=torch.{array.dtype}"
        if not array.size:
            return f"torch.zeros({list(array.shape)}, {dtype})"
        values = values_text(array) if array.size <= LITERAL_ELEMENTS else self._store(name, array)
        implied = array.dtype in ("float32", "int64", "bool")
        return f"torch.tensor({values}{f', {dtype}' * (not implied)})"

    def leaf(self, leaf: Leaf, index: int, *, in_torch: bool) -> str:
        """Its value in round `index`. It has the leaf's layout."""
        array, layout = leaf.in_round(index), leaf.layout
        name = f"{leaf.id}_{index}" if array is not leaf.value else leaf.id
        if leaf.is_number:
            return values_text(array)
        strides = aten.strides(array.shape, layout)
        if not in_torch:
            values = self.array(name, array)
            is_plain = layout == Layout()
            return values if is_plain else f"strided_array({values}, {strides}, {layout.offset})"
        tensor = self.tensor(name, array)
        if layout == Layout((0, 2, 3, 1)) and array.size:
            return f"{tensor}.clone(memory_format=torch.channels_last)"
        if layout.order or layout.offset:
            storage = f"torch.zeros({layout.offset + array.size}, dtype=torch.{array.dtype})"
            view = f"as_strided({array.shape}, {strides}, {layout.offset})"
            tensor = f"{storage}.{view}.copy_({tensor})"
        return tensor

    def _store(self, name: str, array: Array) -> str:
        wide = array.dtype == "bfloat16"
        self.stored[name] = array.torch().float().numpy() if wide else array.numpy()
        return f"STORED[{name!r}]"
