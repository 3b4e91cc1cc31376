"""Modules with misaligned, strided, tied and aliased weights."""

import math
import random

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from msgspec.structs import replace

from parityfuzz.cases.storage import (
    HUGE,
    ITEM_SIZES,
    SAFETENSORS_DTYPES,
    WIDEST_ITEM,
    Block,
    StorageCase,
    StorageLayout,
    Weight,
    can_require_grad,
)
from parityfuzz.strategies.draw import Draw, strategy_of
from parityfuzz.strategies.names import draw_const_name

_DTYPES = tuple(ITEM_SIZES)
_WIDE_DTYPES = tuple(dtype for dtype in _DTYPES if ITEM_SIZES[dtype] > 1)
_OWNERS = ("", "", "encoder.", "decoder.", "encoder.layer.")


def storage_offsets(item_size: int = 4) -> st.SearchStrategy[int]:
    """Byte offsets from an aligned address that misalign elements of `item_size` bytes.

    Pass one to `torch.frombuffer(buffer, dtype=..., offset=...)`.
    """
    if not isinstance(item_size, int) or not 2 <= item_size <= WIDEST_ITEM:
        raise InvalidArgument(f"item_size={item_size!r} must be from 2 to {WIDEST_ITEM} bytes")
    return strategy_of(lambda draw: _draw_shift(draw, item_size))


def storage_layouts() -> st.SearchStrategy[StorageLayout]:
    """Records with the `shape`, `strides` and `storage_offset` that `torch.as_strided` takes.

    They are contiguous, permuted, gapped, expanded, empty or of rank 0. `extent` is the number of
    elements that the storage needs.
    """
    return strategy_of(_draw_layout)


def misaligned_modules(max_storages: int = 5) -> st.SearchStrategy[StorageCase]:
    """Cases for an aligner: modules with at least one misaligned parameter or buffer.

    The weights come from memory and from an unpadded safetensors file, in every dtype, with ties,
    aliases and special bit patterns. In a few cases, a copy fails for lack of memory.
    """
    if not isinstance(max_storages, int) or max_storages < 1:
        raise InvalidArgument(f"max_storages={max_storages!r} must be a positive integer")
    return strategy_of(lambda draw: draw_storage_case(draw, draw.integer(1, max_storages)))


def draw_storage_case(draw: Draw, storages: int) -> StorageCase:
    names: list[str] = []
    file_share = draw.choice((0.0, 1.0, 0.5))
    alias_share = draw.weighted((0.0, 0.4), (7, 3))  # an alias may get the whole module refused
    blocks: list[Block] = []
    for _ in range(storages):
        if blocks and draw.chance(0.1):  # equal in everything but its memory
            twin = replace(blocks[-1].weights[0], names=_draw_names(draw, names))
            blocks.append(replace(blocks[-1], weights=(twin,)))
        else:
            blocks.append(_draw_block(draw, names, file_share, alias_share))
    remainder = draw.integer(0, WIDEST_ITEM - 1) if any(b.in_file for b in blocks) else 0
    case = StorageCase(tuple(blocks), remainder)
    if not any(case.misaligned()):
        layout = StorageLayout((draw.integer(1, 4),), (1,))
        blocks[draw.integer(0, storages - 1)] = _misaligned_block(draw, names, layout)
    if draw.chance(0.08):
        far_apart = StorageLayout((2,), (HUGE // 2,))
        blocks.insert(draw.integer(0, storages), _misaligned_block(draw, names, far_apart))
    return StorageCase(tuple(blocks), remainder)


def _draw_block(draw: Draw, names: list[str], file_share: float, alias_share: float) -> Block:
    dtype = draw.choice(_DTYPES) if draw.chance(0.7) else "float32"
    first = _draw_weight(draw, names, dtype, _draw_layout(draw))
    weights = [first]
    while first.bytes_needed and len(weights) < 3 and draw.chance(alias_share):
        weights.append(_draw_alias(draw, names, first))
    elements = -(-max(weight.bytes_needed for weight in weights) // first.item_size)
    data = _draw_bytes(draw, dtype, elements + draw.weighted((0, 1, 3), (6, 1, 1)))
    if dtype in SAFETENSORS_DTYPES and draw.chance(file_share):
        return Block(tuple(weights), data, in_file=True)
    if first.item_size > 1 and draw.chance(0.6):
        return Block(tuple(weights), data, _draw_shift(draw, first.item_size))
    return Block(tuple(weights), data, draw.choice((0, first.item_size % WIDEST_ITEM)))


def _misaligned_block(draw: Draw, names: list[str], layout: StorageLayout) -> Block:
    weight = _draw_weight(draw, names, draw.choice(_WIDE_DTYPES), layout)
    data = _draw_bytes(draw, weight.dtype, min(layout.extent, 4))
    return Block((weight,), data, _draw_shift(draw, weight.item_size))


def _draw_shift(draw: Draw, item_size: int) -> int:
    if draw.chance(0.4):
        return item_size // 2  # aligned for every narrower type
    return draw.choice([shift for shift in range(WIDEST_ITEM) if shift % item_size])


def _draw_alias(draw: Draw, names: list[str], first: Weight) -> Weight:
    dtype = draw.choice(_DTYPES) if draw.chance(0.4) else first.dtype
    empty = StorageLayout((0,), (1,), draw.integer(0, 1))
    after_it = StorageLayout((2,), (1,), -(-first.bytes_needed // ITEM_SIZES[dtype]))
    layout = draw.choice((first.layout, empty, after_it, _draw_layout(draw)))
    slice_from = draw.integer(0, first.bytes_needed - 1) if draw.chance(0.3) else None
    return replace(_draw_weight(draw, names, dtype, layout), slice_from=slice_from)


def _draw_weight(draw: Draw, names: list[str], dtype: str, layout: StorageLayout) -> Weight:
    weight = Weight(_draw_names(draw, names), dtype, layout)
    role = draw.weighted(("parameter", "buffer", "non-persistent buffer"), (6, 3, 1))
    wants_grad = draw.chance(0.6 if role == "parameter" else 0.1)
    return replace(weight, role=role, requires_grad=wants_grad and can_require_grad(dtype))


def _draw_names(draw: Draw, taken: list[str]) -> tuple[str, ...]:
    count = draw.weighted((1, 2, 3), (15, 4, 1))
    for _ in range(count):
        taken.append(draw_const_name(draw, taken))
    return tuple(draw.choice(_OWNERS) + name for name in taken[-count:])


def _draw_layout(draw: Draw) -> StorageLayout:
    rank = draw.weighted((1, 2, 0, 3, 4), (4, 5, 2, 2, 1))
    shape = [draw.integer(1, 4 if rank < 3 else 2) for _ in range(rank)]
    if rank and draw.chance(0.1):
        shape[draw.integer(0, rank - 1)] = 0
    order = draw.shuffled(range(rank)) if draw.chance(0.3) else range(rank)
    strides, step = [0] * rank, 1
    for dim in reversed(order):
        step *= draw.weighted((1, 2), (6, 1))
        strides[dim] = step
        step *= max(shape[dim], 1)
    if math.prod(shape) > 1 and draw.chance(0.05):
        strides[draw.integer(0, rank - 1)] = 0
    return StorageLayout(tuple(shape), tuple(strides), draw.weighted((0, 1, 5), (6, 2, 1)))


def _draw_bytes(draw: Draw, dtype: str, elements: int) -> str:
    source = random.Random(draw.seed())
    if dtype == "bool":
        return bytes(source.getrandbits(1) for _ in range(elements)).hex()
    parts = 2 if dtype.startswith("complex") else 1
    width = ITEM_SIZES[dtype] // parts
    special = _special_bits(dtype, 8 * width) if draw.chance(0.5) else ()
    patterns = (
        source.choice((source.getrandbits(8 * width), *special)) for _ in range(elements * parts)
    )
    return b"".join(bits.to_bytes(width, "little") for bits in patterns).hex()


def _special_bits(dtype: str, bits: int) -> tuple[int, ...]:
    """What a copy by arithmetic or by a cast changes: -0, a subnormal, infinity, NaN payloads."""
    fraction = 7 if dtype == "bfloat16" else {8: 2, 16: 10, 32: 23, 64: 52}[bits]
    sign = 1 << bits - 1
    infinity = sign - (1 << fraction)
    return sign, 1, infinity, infinity + 1, sign - 1, 2 * sign - 1
