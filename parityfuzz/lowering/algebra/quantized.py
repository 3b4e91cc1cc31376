"""Weights in ggml's quantized types. Only a product and a gather of rows can read one."""

import numpy as np

from parityfuzz.lowering import blocks
from parityfuzz.lowering.algebra.logic import greater, guarded, is_float
from parityfuzz.lowering.algebra.movement import as_indices
from parityfuzz.lowering.algebra.reductions import row_sum
from parityfuzz.lowering.algebra.tensor import Constant, Tensor, call
from parityfuzz.lowering.builder import current

_BLOCK = 32  # the fewest activations that share a scale
_TOO_LARGE = "a quantized product got an activation that is not finite, or too large for float16"


def as_quantized(matrix: Tensor) -> Tensor | None:
    """`matrix` in the type that the user asked for, if it is a weight that this type can hold."""
    builder, data = current.get(), matrix.data
    if builder.weights_dtype not in blocks.QUANTIZED_TYPES or not isinstance(data, Constant):
        return None
    if not (data.name and matrix.rank == 2 and matrix.size and is_float(matrix.dtype)):
        return None
    stored = blocks.quantized(np.asarray(matrix.known, np.float32), builder.weights_dtype)
    if stored is None:
        return None
    return Tensor(matrix.shape, builder.weights_dtype, builder.add_weight(stored, data.name))


def quantized_product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`. ggml rounds `x` to 8 bits, and keeps a block's scale and sum in float16."""
    result = call("ggml_mul_mat", (x.shape[0], weight.shape[0]), weight, x)
    sums = row_sum(abs(x).reshape(x.size // _BLOCK, _BLOCK))
    return guarded(result, 1 - greater(65000.0, sums), _TOO_LARGE)


def quantized_rows(table: Tensor, index: Tensor, dtype: str) -> Tensor:
    """ggml aborts unless `index` is in range."""
    shape, rows = (index.size, table.shape[1]), as_indices(index.reshape(index.size))
    return call("ggml_get_rows", shape, table, rows, dtype=dtype).reshape(*index.shape, shape[1])
