"""Which storage cases can be built."""

import math
import re

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.storage import (
    HUGE,
    ITEM_SIZES,
    SAFETENSORS_DTYPES,
    WIDEST_ITEM,
    Block,
    StorageCase,
    Weight,
    can_require_grad,
)

MAX_BLOCKS = 64
_MAX_ELEMENTS = 4096
_MAX_FILE_ENTRY = 1 << 16
_MAX_BLOCK = HUGE * WIDEST_ITEM


def validate(case: StorageCase) -> None:
    _require(0 < len(case.blocks) <= MAX_BLOCKS, f"1 to {MAX_BLOCKS} blocks")
    _require(0 <= case.header_remainder < WIDEST_ITEM, f"a header_remainder under {WIDEST_ITEM}")
    for block in case.blocks:
        _validate_block(block)
    names = [name for weight in case.weights for name in weight.names]
    owners = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    _require(len(set(names) - owners) == len(names), "a name of its own for each weight")
    _require(all(all(name.split(".")) for name in names), "names with no empty part")


def _validate_block(block: Block) -> None:
    _require(0 < len(block.weights) <= MAX_BLOCKS, f"1 to {MAX_BLOCKS} weights in a block")
    for weight in block.weights:
        _validate_weight(weight)
    _require(re.fullmatch("([0-9a-f]{2})*", block.data) is not None, "its data in hex")
    _require(0 <= block.shift < WIDEST_ITEM, f"shifts under {WIDEST_ITEM}")
    limit = _MAX_FILE_ENTRY if block.in_file else _MAX_BLOCK
    _require(block.size <= limit, f"blocks of at most {limit} bytes")
    starts = [weight.slice_from or 0 for weight in block.weights]
    _require(starts == [0] or max(starts) < block.size, "aliases that begin inside their block")
    if block.in_file:
        _require(block.weights[0].dtype in SAFETENSORS_DTYPES, "safetensors' dtypes in its file")


def _validate_weight(weight: Weight) -> None:
    layout = weight.layout
    numbers = (*layout.shape, *layout.strides, layout.storage_offset, weight.slice_from or 0)
    _require(len(weight.names) > 0, "a name for each weight")
    _require(weight.dtype in ITEM_SIZES, f"a known dtype, not {weight.dtype!r}")
    _require(can_require_grad(weight.dtype) or not weight.requires_grad, "floats for gradients")
    _require(len(layout.shape) == len(layout.strides), "one stride for each dimension")
    _require(min(numbers) >= 0, "sizes, strides and offsets that are not negative")
    elements = math.prod(max(size, 1) for size in layout.shape)
    _require(elements <= _MAX_ELEMENTS, f"tensors of at most {_MAX_ELEMENTS} elements")


def _require(holds: bool, need: str) -> None:
    if not holds:
        raise BadInputError(f"a storage case needs {need}")
