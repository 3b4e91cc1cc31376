"""ggml's quantized types, which hold each row of a matrix as blocks with a scale of their own.

A quantized weight is an array of blocks. Its dtype has one field, named after the type.
"""

import ctypes
from typing import Any

import ggml
import gguf
import numpy as np
from numpy.typing import NDArray

from parityfuzz.lowering.program import Floats, Shape, Stored

# Those that ggml quantizes at once, and without an importance matrix.
QUANTIZED_TYPES = (
    *("Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K"),
    *("IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "TQ2_0", "TQ1_0"),
)
GGML_TYPES = {
    "float32": gguf.GGMLQuantizationType.F32,
    "float16": gguf.GGMLQuantizationType.F16,
    **{name: gguf.GGMLQuantizationType[name] for name in QUANTIZED_TYPES},
}
# A block's scale is a float16 in most types, and in NVFP4 a float8 that reaches 448.
_LARGEST = {"NVFP4": 448.0 * 6}
_LARGEST_FLOAT16 = 65504.0


def type_of(weight: Stored) -> str:
    return weight.dtype.names[0] if weight.dtype.names else weight.dtype.name


def shape_of(weight: Stored) -> Shape:
    """In elements."""
    block, _ = gguf.GGML_QUANT_SIZES[GGML_TYPES[type_of(weight)]]
    return (*weight.shape[:-1], weight.shape[-1] * block)


def quantized(matrix: Floats, name: str) -> NDArray[Any] | None:
    """None where its rows are no whole number of blocks, or the type cannot hold its values."""
    (rows, depth), code = matrix.shape, GGML_TYPES[name]
    block, size = gguf.GGML_QUANT_SIZES[code]
    if depth % block or not np.abs(matrix).max() <= _LARGEST.get(name, _LARGEST_FLOAT16):
        return None
    blocks = np.zeros((rows, depth // block), [(name, np.uint8, size)])
    source = np.ascontiguousarray(matrix, np.float32)
    pointer = source.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
    ggml.ggml_quantize_chunk(code.value, pointer, blocks.ctypes.data, 0, rows, depth, None)
    return blocks
