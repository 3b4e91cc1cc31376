"""Tensors of every dtype, layout and name, with a safetensors writer and loader."""

import math
import random
from collections.abc import Sequence
from typing import get_args

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.array import Array
from parityfuzz.cases.tensorfile import (
    DTYPES,
    LAYOUTS,
    NUMPY_DTYPES,
    RESERVED_NAME,
    WRITERS,
    Framework,
    Layout,
    Loading,
    Tensor,
    TensorFileCase,
)
from parityfuzz.strategies.draw import Draw, strategy_of
from parityfuzz.strategies.names import draw_const_name

MAX_TENSORS = 64
_TEXTS = ("", "a.b", 'say "hi"', "back\\slash", "new\nline", "nul\0", "é", "🙂", " ", RESERVED_NAME)


def fits(layout: Layout, values: Array, writer: str) -> bool:
    """Whether the writer's framework can lay out these values so, and it makes a difference."""
    if layout == "row-major":
        return True
    if layout not in LAYOUTS.get(writer.partition(".")[0], ()) or not values.size:
        return False
    row = len(values.data) // values.shape[0] if values.shape else 0
    return {
        "conjugated": values.dtype == "complex64",
        "big-endian": values.dtype in NUMPY_DTYPES and DTYPES[values.dtype][1] > 1,
        "column-major": sum(size > 1 for size in values.shape) > 1,
        "offset": bool(values.shape),
        "broadcast": 0 < row < len(values.data)
        and values.data == values.data[:row] * values.shape[0],
    }.get(layout, 0 < row < len(values.data))


def can_name(name: str, writer: str) -> bool:
    if writer == "torch.save_model":  # its tensors are a module's buffers
        return name.startswith("t") and name[1:].isdigit()
    return name != RESERVED_NAME or writer != "by hand"


def draw_tensor_file(draw: Draw, max_tensors: int = 5) -> TensorFileCase:
    writer = draw.weighted(WRITERS, (4, 2, 1, 1, 2, 1, 0.5, 0.5))
    framework = draw.weighted(get_args(Framework), (2, 2, 1))
    dtypes = list(NUMPY_DTYPES if framework == "numpy" else DTYPES)
    tensors: list[Tensor] = []
    for _ in range(0 if draw.chance(0.02) else draw.integer(1, max_tensors)):
        name = _draw_name(draw, [tensor.name for tensor in tensors], writer)
        if tensors and writer != "by hand" and draw.chance(0.08):
            tensors.append(Tensor(name, tensors[-1].values, tensors[-1].layout, tied=True))
        else:
            tensors.append(_draw_tensor(draw, name, draw.choice(dtypes), writer))
    metadata = None
    if draw.chance(0.4):
        metadata = {draw.choice(_TEXTS): draw.choice(_TEXTS) for _ in range(draw.integer(0, 2))}
    padding = draw.integer(0, 7) if writer == "by hand" else 0
    loading = draw.choice(get_args(Loading))
    return TensorFileCase(tuple(tensors), writer, framework, loading, metadata, padding)


def _draw_name(draw: Draw, taken: Sequence[str], writer: str) -> str:
    if draw.chance(0.3):
        name = draw.choice(_TEXTS) if draw.chance(0.4) else draw_const_name(draw, taken)
        if name not in taken and can_name(name, writer):
            return name
    return next(f"t{i}" for i in range(len(taken) + 1) if f"t{i}" not in taken)


def _draw_tensor(draw: Draw, name: str, dtype: str, writer: str) -> Tensor:
    rank = draw.weighted((2, 1, 3, 0, 4), (4, 3, 2, 1, 1))
    shape = tuple(0 if draw.chance(0.04) else draw.integer(1, 4) for _ in range(rank))
    # Any bits at all, so NaNs with payloads and subnormals too.
    data = random.Random(draw.seed()).randbytes(math.prod(shape) * DTYPES[dtype][1])
    if dtype == "bool":
        data = bytes(byte & 1 for byte in data)
    layouts = LAYOUTS.get(writer.partition(".")[0], ("row-major",))
    layout = draw.choice(layouts) if draw.chance(0.3) else "row-major"
    if dtype == "complex64" and draw.chance(0.3):
        layout = "conjugated"
    if layout == "broadcast" and data and shape:
        data = data[: len(data) // shape[0]] * shape[0]
    values = Array(dtype, shape, data)
    return Tensor(name, values, layout if fits(layout, values, writer) else "row-major")


def tensor_files(*, max_tensors: int = 5) -> st.SearchStrategy[TensorFileCase]:
    """Up to `max_tensors` tensors, a safetensors writer for them, and a loader."""
    if not isinstance(max_tensors, int) or not 1 <= max_tensors <= MAX_TENSORS:
        raise InvalidArgument(f"max_tensors={max_tensors!r} must be from 1 to {MAX_TENSORS}")
    return strategy_of(lambda draw: draw_tensor_file(draw, max_tensors))
