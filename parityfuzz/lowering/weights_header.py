"""Vets a GGUF file's header before ggml sees it. runtime.hpp does the same in C++.

ggml's loader kills the process on some damage: it divides by a size of zero, and aborts on an
empty key or on sizes too large to allocate. So it gets only headers of the kind that `save` writes.
"""

import math
import struct
from typing import BinaryIO

import gguf

from parityfuzz.lowering.blocks import GGML_TYPES

ARCHITECTURE = "parityfuzz"
NAME_BYTES = 63  # ggml keeps a name in 64 bytes, with its terminator

_VERSION, _ALIGNMENT, _MOST_DIMS = 3, 32, 4
# By the code of a type: the elements of a block, and its bytes.
_BLOCKS = {code.value: gguf.GGML_QUANT_SIZES[code] for code in GGML_TYPES.values()}
# One key, with a string as its value.
_METADATA = struct.pack("<QQ20sIQ10s", 1, 20, b"general.architecture", 8, 10, ARCHITECTURE.encode())
_DAMAGED = "its list of tensors is damaged"


def check_header(stream: BinaryIO, size: int) -> None:
    """Raises ValueError, with the cause. `stream` is at the start of a file of `size` bytes."""

    def take(count: int) -> bytes:
        if len(data := stream.read(count)) < count:
            raise ValueError("it is truncated within its header")
        return data

    def number(width: int, least: int = 0, most: int = 2**64) -> int:
        if not least <= (value := int.from_bytes(take(width), "little")) <= most:
            raise ValueError(_DAMAGED)
        return value

    if stream.read(4) != b"GGUF":
        raise ValueError("it is not GGUF" if size else "it is empty")
    version, tensors = number(4), number(8)
    if take(len(_METADATA)) != _METADATA or version != _VERSION:
        raise ValueError("its metadata is not what `save` writes")
    data_bytes = 0
    for _ in range(tensors):
        take(number(8, 1, NAME_BYTES))
        sizes = [number(8, 1) for _ in range(number(4, 1, _MOST_DIMS))]
        (block, block_bytes), offset = _BLOCKS.get(number(4), (0, 0)), number(8)
        if not block or sizes[0] % block or offset != data_bytes or math.prod(sizes) >= 2**60:
            raise ValueError(_DAMAGED)
        data_bytes += _aligned(math.prod(sizes) // block * block_bytes)
        if data_bytes > size:
            break
    if _aligned(stream.tell()) + data_bytes > size:
        raise ValueError(f"it is truncated to {size} bytes")


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
