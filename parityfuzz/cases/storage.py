"""The storage family's case: a module whose tensors lie at chosen addresses."""

import itertools
from collections.abc import Iterator
from typing import Literal

from parityfuzz.cases.base import Case, Record

# fmt: off
ITEM_SIZES = {
    "float32": 4, "float16": 2, "bfloat16": 2, "float64": 8, "int64": 8, "int32": 4, "int16": 2,
    "uint16": 2, "uint32": 4, "uint64": 8, "complex32": 4, "complex64": 8, "complex128": 16,
    "uint8": 1, "int8": 1, "bool": 1, "float8_e4m3fn": 1, "float8_e5m2": 1,
}
SAFETENSORS_DTYPES = {
    "float32": "F32", "float16": "F16", "bfloat16": "BF16", "float64": "F64", "int64": "I64",
    "int32": "I32", "int16": "I16", "uint16": "U16", "uint32": "U32", "uint64": "U64",
    "complex64": "C64", "uint8": "U8", "int8": "I8", "bool": "BOOL",
    "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2",
}
# fmt: on
WIDEST_ITEM = 16
SPARE_MEMORY = 1 << 28  # what an aligner may allocate in a starved case
HUGE = 4 * SPARE_MEMORY


def can_require_grad(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat", "complex"))


class StorageLayout(Record, frozen=True):
    """Where a tensor's elements lie in its storage, as `torch.as_strided` takes it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    storage_offset: int = 0

    def positions(self) -> Iterator[int]:
        for index in itertools.product(*map(range, self.shape)):
            yield self.storage_offset + sum(i * s for i, s in zip(index, self.strides, strict=True))

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def extent(self) -> int:
        """The elements that its storage needs."""
        last = sum((size - 1) * s for size, s in zip(self.shape, self.strides, strict=True))
        return self.storage_offset + (0 if self.is_empty else last + 1)


class Weight(Record, frozen=True):
    """One tensor object. Several names make a tie, and a dot in a name makes a submodule."""

    names: tuple[str, ...]
    dtype: str
    layout: StorageLayout
    role: Literal["parameter", "buffer", "non-persistent buffer"] = "parameter"
    requires_grad: bool = False
    slice_from: int | None = None  # it has a storage object of its own, from this byte of the block

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.dtype]

    @property
    def bytes_needed(self) -> int:
        return (self.slice_from or 0) + self.layout.extent * self.item_size


class Block(Record, frozen=True):
    """A run of bytes. Where it holds several weights, they are aliases."""

    weights: tuple[Weight, ...]
    data: str  # in hex; zeros follow, as far as the weights need
    shift: int = 0  # in memory: bytes past an aligned address
    in_file: bool = False  # an entry of the case's safetensors file, of the first weight's dtype

    @property
    def size(self) -> int:
        needed = max(len(self.data) // 2, *(weight.bytes_needed for weight in self.weights))
        return needed + -needed % self.weights[0].item_size


class StorageCase(Case, frozen=True):
    """A module. With a HUGE block it is starved: an aligner gets too little memory to copy that."""

    blocks: tuple[Block, ...]
    header_remainder: int = 0  # where the file's data begins, modulo WIDEST_ITEM; 0 is padded

    @property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(weight for block in self.blocks for weight in block.weights)

    @property
    def has_aliases(self) -> bool:
        return any(len(block.weights) > 1 for block in self.blocks)

    @property
    def is_starved(self) -> bool:
        return any(block.size >= HUGE for block in self.blocks)

    def misaligned(self) -> Iterator[Weight]:
        """The weights that should arrive misaligned."""
        file_position = self.header_remainder
        for block in self.blocks:
            start = file_position if block.in_file else block.shift
            file_position += block.size * block.in_file
            for weight in block.weights:
                address = start + (weight.slice_from or 0)
                if address % weight.item_size and not weight.layout.is_empty:
                    yield weight


class TensorState(Record, frozen=True):
    """What was seen under one name."""

    identity: int
    role: str
    dtype: str
    layout: StorageLayout
    grad_flags: tuple[bool, bool]  # requires_grad, is_leaf
    storage_address: int
    storage_bytes: int
    item_size: int
    data: bytes  # of its elements, in order


Snapshot = dict[str, TensorState]


class Alignment(Record, frozen=True):
    """What an aligner did to a case."""

    before: Snapshot
    after: Snapshot
    after_second_call: Snapshot
    outcome: Literal["returned", "refused", "ran out of memory"]
    message: str
    reported: tuple[int, int] | None  # tensors and bytes, from an aligner that counts them
    sources: tuple[dict[str, bytes], dict[str, bytes]]  # the file and the memory, before and after
    old_storage_alive: frozenset[str]  # by name, while the module lives
    outlived_the_module: frozenset[str]  # by name; "" is the module itself
