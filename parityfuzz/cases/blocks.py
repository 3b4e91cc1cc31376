"""One of ggml's two kernels that read a quantized weight, whose rows are blocks of bytes."""

from typing import Literal

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case

KERNELS = ("mul_mat", "get_rows")
# Those that both ggml and the gguf package dequantize.
TYPES = (
    *("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
    *("IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M"),
    *("TQ1_0", "TQ2_0", "MXFP4", "NVFP4"),
)


class BlocksCase(Case, frozen=True):
    """Its observation is an Array of float32: [matrices, count, rows], or [.., count, depth]."""

    kernel: Literal["mul_mat", "get_rows"]
    type: str
    weights: Array  # uint8 [matrices, rows, blocks, the bytes of a block]
    # For mul_mat, float32 [a multiple of matrices, count, depth]. For get_rows, int32 [matrices,
    # count]: the rows to take.
    operand: Array
    threads: int = 1
