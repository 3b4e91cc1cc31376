"""The header of a .safetensors file, read as strictly as safetensors itself reads it."""

import json
import os
from collections.abc import Iterable
from typing import Annotated, Any, BinaryIO

import msgspec

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.checks.user_file import HEAD_BYTES, refuse_impostor, truncated
from parityfuzz.units import counted

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
PREFIX = 8  # the header's length, a little-endian u64
METADATA = "__metadata__"

_BITS = {
    "F4": 4,
    "F6_E2M3": 6,
    "F6_E3M2": 6,
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0"), 8),
    **dict.fromkeys(("F8_E5M2FNUZ", "F8_E4M3FNUZ"), 8),
    **dict.fromkeys(("I16", "U16", "F16", "BF16"), 16),
    **dict.fromkeys(("I32", "U32", "F32"), 32),
    **dict.fromkeys(("I64", "U64", "F64", "C64"), 64),
}
_Size = Annotated[int, msgspec.Meta(ge=0)]


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One tensor, as the header spells it."""

    dtype: str
    shape: tuple[_Size, ...]
    data_offsets: tuple[_Size, _Size]

    @property
    def nbytes(self) -> int:
        return self.data_offsets[1] - self.data_offsets[0]

    @property
    def alignment(self) -> int:
        return max(1, _BITS[self.dtype] // 8)


class Header(Record, frozen=True):
    """`tensors` are in the order of their bytes, which begin at `data_start` in the file."""

    data_start: int
    tensors: dict[str, Entry]
    metadata: dict[str, str] | None

    def misaligned(self) -> dict[str, Entry]:
        """A mapping begins on a page, so a tensor's address is as aligned as its file offset."""
        return {
            name: entry
            for name, entry in self.tensors.items()
            if entry.nbytes and (self.data_start + entry.data_offsets[0]) % entry.alignment
        }


def read_header(file: BinaryIO) -> Header:
    size = os.fstat(file.fileno()).st_size
    data_start = _data_start(file.read(HEAD_BYTES), size)
    file.seek(0)
    return parse_header(file.read(data_start), size)


def parse_header(data: bytes, file_size: int) -> Header:
    """Read `data`, the start of a file of `file_size` bytes. Raises only BadInputError."""
    data_start = _data_start(data, file_size)
    if len(data) < data_start:
        raise truncated(data_start, len(data))
    text = data[PREFIX:data_start]
    fields = _decode(text, dict[str, msgspec.Raw], "its header")
    metadata = _decode(fields.pop(METADATA, b"null"), dict[str, str] | None, METADATA)
    entries = [(name, _entry(name, raw)) for name, raw in fields.items()]
    _check_repeats(text)
    entries.sort(key=lambda item: item[1].data_offsets)
    end = 0
    for name, entry in entries:
        if entry.data_offsets[0] != end:
            fault = "overlaps another" if entry.data_offsets[0] < end else "follows a hole"
            raise BadInputError(f"{_label(name)} {fault}, which the format forbids")
        end = entry.data_offsets[1]
    if data_start + end > file_size:
        raise truncated(data_start + end, file_size)
    if extra := file_size - data_start - end:
        raise BadInputError(
            f"it has {counted(extra, 'byte')} after the last tensor, which the format forbids"
        )
    return Header(data_start, dict(entries), metadata)


def _data_start(head: bytes, file_size: int) -> int:
    refuse_impostor(head)
    if len(head) < PREFIX:
        raise truncated(PREFIX, len(head))
    length = int.from_bytes(head[:PREFIX], "little")
    if length > MAX_HEADER_BYTES:
        raise BadInputError(
            f"it declares a header of {length:,} bytes, past the format's limit of "
            f"{MAX_HEADER_BYTES:,}: it is damaged, or not a safetensors file"
        )
    if PREFIX + length > file_size:
        raise truncated(PREFIX + length, file_size)
    return PREFIX + length


def _decode(text: Any, expected: Any, what: str) -> Any:
    try:
        return msgspec.json.decode(text, type=expected)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInputError(f"{what} is malformed ({error})") from error


class _Members(tuple[tuple[str, Any], ...]):
    """A JSON object with all of its pairs. msgspec keeps only the last of a key, silently."""


def _check_repeats(text: bytes) -> None:
    """As safetensors does, let a name recur if each value is well formed, but not a field."""
    try:
        members = json.loads(text, object_pairs_hook=_Members)
        _refuse_repeats(members, (METADATA,), "its header")
        for name, value in members:
            if name == METADATA:
                msgspec.convert([each for _, each in value or ()], list[str])
                continue
            fields = value if isinstance(value, _Members) else ()
            _refuse_repeats(fields, Entry.__struct_fields__, _label(name))
            _require_known_dtype(name, msgspec.convert(dict(fields), Entry))
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"its header is malformed ({error})") from error


def _refuse_repeats(members: Iterable[tuple[str, Any]], fields: Iterable[str], what: str) -> None:
    keys = [key for key, _ in members]
    for field in fields:
        if keys.count(field) > 1:
            raise BadInputError(
                f"{what} has the duplicate key {field!r}, which safetensors refuses"
            )


def _require_known_dtype(name: str, entry: Entry) -> None:
    if entry.dtype not in _BITS:
        raise BadInputError(f"{_label(name)} has the unknown dtype {entry.dtype[:40]!r}")


def _label(name: str) -> str:
    return f"the tensor {name[:200]!r}"


def _entry(name: str, raw: msgspec.Raw) -> Entry:
    entry: Entry = _decode(raw, Entry, _label(name))
    _require_known_dtype(name, entry)
    elements = 1
    for size in entry.shape:
        elements *= size
        if max(size, elements) >= 2**64:  # also keeps the product cheap
            raise BadInputError(f"{_label(name)} has a shape past 64 bits")
    if elements * _BITS[entry.dtype] != entry.nbytes * 8:
        raise BadInputError(f"{_label(name)} has offsets that do not fit its shape and dtype")
    return entry
