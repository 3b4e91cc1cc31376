"""What a GGUF file says before its tensors begin."""

from typing import Any

from parityfuzz.cases.base import Record


class TensorPlace(Record, frozen=True):
    type: str  # ggml's name in lower case, such as "q4_k"
    shape: tuple[int, ...]  # as torch orders it, with no leading 1
    offset: int  # in bytes, from the start of the file
    size: int


class Header(Record, frozen=True):
    path: str
    metadata: dict[str, Any]  # an array is a list
    tensors: dict[str, TensorPlace]

    def values(self, name: str) -> Any:
        """A tensor, as a NumPy array in float32."""
        import gguf
        import numpy as np

        place = self.tensors[name]
        data = np.memmap(self.path, np.uint8, "c", place.offset, place.size)
        if place.type.startswith("i") and place.type[1:].isdecimal():
            return data.view(f"int{place.type[1:]}").astype(np.float32).reshape(place.shape)
        kind = gguf.GGMLQuantizationType[place.type.upper()]
        return np.asarray(gguf.dequantize(data, kind)).reshape(place.shape)
