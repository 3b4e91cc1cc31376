"""Simpler storage cases."""

import math
import string
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.storage import HUGE, Block, StorageCase, StorageLayout, Weight
from parityfuzz.families.storage.validation import validate

T = TypeVar("T")


def contiguous(shape: tuple[int, ...]) -> StorageLayout:
    strides = (math.prod(max(size, 1) for size in shape[dim + 1 :]) for dim in range(len(shape)))
    return StorageLayout(shape, tuple(strides))


def simpler_cases(case: StorageCase) -> Iterator[StorageCase]:
    for candidate in _candidates(case):
        try:
            validate(candidate)
        except BadInputError:
            continue
        if candidate != case and any(candidate.misaligned()):
            yield candidate


def _candidates(case: StorageCase) -> Iterator[StorageCase]:
    for index in range(len(case.blocks)):
        yield replace(case, blocks=_splice(case.blocks, index))
    for index, block in enumerate(case.blocks):
        for simpler in _simpler_blocks(block):
            yield replace(case, blocks=_splice(case.blocks, index, simpler))
    yield replace(case, header_remainder=0)
    yield replace(case, header_remainder=min(case.header_remainder, 1))
    yield _with_short_names(case)


def _simpler_blocks(block: Block) -> Iterator[Block]:
    for index in range(len(block.weights)):
        yield replace(block, weights=_splice(block.weights, index))
    for shift in (0, 1):
        if block.in_file or shift < block.shift:
            yield replace(block, in_file=False, shift=shift)
    for index, weight in enumerate(block.weights):
        for simpler in _simpler_weights(weight):
            yield replace(block, weights=_splice(block.weights, index, simpler))
    needed = max(weight.bytes_needed for weight in block.weights)
    yield replace(block, data="")
    yield replace(block, data=block.data[: 2 * needed])
    yield replace(block, data=block.data[2 * block.weights[0].item_size :])


def _simpler_weights(weight: Weight) -> Iterator[Weight]:
    for index in range(len(weight.names)):
        yield replace(weight, names=_splice(weight.names, index))
    yield replace(weight, slice_from=None)
    yield replace(weight, requires_grad=False)
    yield replace(weight, role="parameter")
    if weight.role == "non-persistent buffer":
        yield replace(weight, role="buffer")
    yield replace(weight, dtype="float32")
    for layout in _simpler_layouts(weight.layout):
        yield replace(weight, layout=layout)


def _simpler_layouts(layout: StorageLayout) -> Iterator[StorageLayout]:
    shape, strides = layout.shape, layout.strides
    yield contiguous((1,))
    yield contiguous(shape)
    yield replace(layout, storage_offset=0)
    yield replace(layout, storage_offset=min(layout.storage_offset, 1))
    for dim, size in enumerate(shape):
        if len(shape) > 1 and size:
            yield replace(layout, shape=_splice(shape, dim), strides=_splice(strides, dim))
        if size > 1 and strides[dim] < HUGE // 2:
            yield replace(layout, shape=_splice(shape, dim, size - 1))


def _with_short_names(case: StorageCase) -> StorageCase:
    letters = string.ascii_lowercase
    names = [name for weight in case.weights for name in weight.names]
    short = dict(zip(names, letters, strict=False))

    def renamed(weight: Weight) -> Weight:
        return replace(weight, names=tuple(short.get(name, name) for name in weight.names))

    blocks = (replace(block, weights=tuple(map(renamed, block.weights))) for block in case.blocks)
    return replace(case, blocks=tuple(blocks))


def _splice(items: tuple[T, ...], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])
