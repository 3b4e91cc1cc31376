"""Which tensors of a .safetensors file will map misaligned, told from its header alone."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.checks.report import FileReport
from parityfuzz.checks.user_file import HEAD_BYTES, counted, opened, refuse_impostor, truncated

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_PREFIX = 8  # the header's length, a little-endian u64
_METADATA = "__metadata__"
_CHUNK = 1 << 20
_NAMES_SHOWN = 5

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


def parse_header(data: bytes, file_size: int) -> Header:
    """Read `data`, the start of a file of `file_size` bytes. Raises only BadInputError."""
    data_start = _data_start(data, file_size)
    if len(data) < data_start:
        raise truncated(data_start, len(data))
    fields = _decode(memoryview(data)[_PREFIX:data_start], dict[str, msgspec.Raw], "its header")
    metadata = _decode(fields.pop(_METADATA, b"null"), dict[str, str] | None, _METADATA)
    entries = [(name, _entry(name, raw)) for name, raw in fields.items()]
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
    if len(head) < _PREFIX:
        raise truncated(_PREFIX, len(head))
    length = int.from_bytes(head[:_PREFIX], "little")
    if length > MAX_HEADER_BYTES:
        raise BadInputError(
            f"it declares a header of {length:,} bytes, past the format's limit of "
            f"{MAX_HEADER_BYTES:,}: it is damaged, or not a safetensors file"
        )
    if _PREFIX + length > file_size:
        raise truncated(_PREFIX + length, file_size)
    return _PREFIX + length


def _decode(text: Any, expected: Any, what: str) -> Any:
    try:
        return msgspec.json.decode(text, type=expected)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInputError(f"{what} is malformed ({error})") from error


def _label(name: str) -> str:
    return f"the tensor {name[:200]!r}"


def _entry(name: str, raw: msgspec.Raw) -> Entry:
    entry: Entry = _decode(raw, Entry, _label(name))
    if entry.dtype not in _BITS:
        raise BadInputError(f"{_label(name)} has the unknown dtype {entry.dtype[:40]!r}")
    elements = 1
    for size in entry.shape:
        elements *= size
        if max(size, elements) >= 2**64:  # also keeps the product cheap
            raise BadInputError(f"{_label(name)} has a shape past 64 bits")
    if elements * _BITS[entry.dtype] != entry.nbytes * 8:
        raise BadInputError(f"{_label(name)} has offsets that do not fit its shape and dtype")
    return entry


def check_safetensors(path: Path, fix: Path | None = None) -> FileReport:
    """Count what will map misaligned. With `fix`, write an aligned copy there, which is `ok`."""
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        data_start = _data_start(file.read(HEAD_BYTES), size)
        file.seek(0)
        header = parse_header(file.read(data_start), size)
        if fix is not None:
            _write_aligned(file, header, fix)
    return _report(path, header, fix)


def _write_aligned(source: BinaryIO, header: Header, out: Path) -> None:
    # The format forbids holes, so order is the only means: the widest elements go first.
    ordered = sorted(header.tensors.items(), key=lambda item: -item[1].alignment)
    fields: dict[str, Any] = {} if header.metadata is None else {_METADATA: header.metadata}
    end = 0
    for name, entry in ordered:
        fields[name] = Entry(entry.dtype, entry.shape, (end, end + entry.nbytes))
        end += entry.nbytes
    text = msgspec.json.encode(fields)
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise BadInputError("the header of an aligned copy would pass the format's limit")
    with _new_file(out) as copy:
        copy.write(len(text).to_bytes(_PREFIX, "little") + text)
        for _, entry in ordered:
            source.seek(header.data_start + entry.data_offsets[0])
            left = entry.nbytes
            while left:
                if not (chunk := source.read(min(left, _CHUNK))):
                    raise BadInputError("it shrank while it was being copied")
                left -= copy.write(chunk)


@contextlib.contextmanager
def _new_file(out: Path) -> Iterator[BinaryIO]:
    """`out` appears whole or not at all, and replaces nothing."""
    if os.path.lexists(out):
        raise BadInputError(f"the copy would replace {str(out)!r}: give --fix a new name")
    partial = out.parent / f".parityfuzz-{secrets.token_hex(4)}.partial"
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(out)
    except OSError as error:
        raise BadInputError(f"cannot write {str(out)!r}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _totals(entries: list[Entry]) -> dict[str, int]:
    return {"tensors": len(entries), "bytes": sum(entry.nbytes for entry in entries)}


def _report(path: Path, header: Header, fix: Path | None) -> FileReport:
    misaligned = header.misaligned()
    entries = list(misaligned.values())
    dtypes = {
        dtype: _totals([entry for entry in entries if entry.dtype == dtype])
        for dtype in {entry.dtype for entry in entries}
    }
    dtypes = dict(sorted(dtypes.items(), key=lambda item: (-item[1]["bytes"], item[0])))
    total = counted(len(header.tensors), "tensor")
    if misaligned:
        lines = [f"{path}: of {total}, these will map misaligned:"]
        lines += [
            f"  {dtype:<4} {counted(sums['tensors'], 'tensor')}, {counted(sums['bytes'], 'byte')}"
            for dtype, sums in dtypes.items()
        ]
        names = [repr(name[:200]) for name in list(misaligned)[:_NAMES_SHOWN]]
        lines.append(f"  {', '.join(names)}{', ...' if len(misaligned) > _NAMES_SHOWN else ''}")
        lines.append(
            f"Cause: its header of {header.data_start - _PREFIX:,} bytes is not padded to 8."
            if header.data_start % 8
            else "Cause: wide elements are stored after a tensor of narrower ones."
        )
        if fix is None:
            lines.append("Write an aligned copy with --fix OUT, or call parityfuzz.align(module).")
    else:
        lines = [f"{path}: of {total}, none will map misaligned."]
    if fix is not None:
        lines.append(f"Wrote an aligned copy to {fix}.")
    data = {
        "file": str(path),
        "format": "safetensors",
        "header_bytes": header.data_start - _PREFIX,
        **_totals(list(header.tensors.values())),
        "misaligned": {**_totals(entries), "dtypes": dtypes, "names": list(misaligned)},
        "fixed": None if fix is None else str(fix),
    }
    return FileReport(not misaligned or fix is not None, "\n".join(lines), data)
