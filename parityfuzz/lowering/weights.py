"""The GGUF file: written with the `gguf` package, read by ggml's own loader."""

import ctypes
import hashlib
import os
import struct
import zlib
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import ggml
import gguf

from parityfuzz.lowering.errors import CorruptWeightsError, MissingWeightsError
from parityfuzz.lowering.program import Floats, WeightInfo

_NAME_BYTES = 63  # ggml keeps a name in 64 bytes, with its terminator
_DIGEST_DIGITS = 8
_ARCHITECTURE = "parityfuzz"

# What follows the magic, the version and the tensor count: one key, with a string as its value.
# ggml's loader aborts on some damaged metadata, such as an empty key, so it sees no other.
METADATA_OFFSET = 16
METADATA = struct.pack("<QQ20sIQ10s", 1, 20, b"general.architecture", 8, 10, _ARCHITECTURE.encode())


def gguf_name(name: str, taken: Container[str]) -> str:
    """`name` if ggml can hold it and it is free, and otherwise a prefix of it with a digest."""
    spelled = name.encode(errors="backslashreplace").replace(b"\0", rb"\0")
    prefix = spelled[: _NAME_BYTES - _DIGEST_DIGITS - 1].decode(errors="ignore")
    candidate, digest = spelled.decode(), hashlib.sha1(spelled, usedforsecurity=False)
    while len(candidate.encode()) > _NAME_BYTES or candidate in taken:
        candidate = f"{prefix}_{digest.hexdigest()[:_DIGEST_DIGITS]}"
        digest.update(b"+")
    return candidate


def write_gguf(weights: Mapping[str, Floats], path: Path) -> None:
    writer = gguf.GGUFWriter(path, _ARCHITECTURE)
    try:
        for name, values in weights.items():
            writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def read_gguf(infos: Sequence[WeightInfo], path: Path) -> tuple[Any, list[Any]]:
    """A ggml context, which the caller frees, and its tensor for each of `infos`."""
    expected = f"the program expects {len(infos)} weight{'s' * (len(infos) != 1)} in it"
    if not os.path.exists(path):
        raise MissingWeightsError(f"the weights file {path} is missing: {expected}")
    context = ggml.ggml_context_p_ctypes()
    try:
        _check_header(path)
        ggml.gguf_free(_parse(path, ctypes.pointer(context)))
        return context, [_checked(context, info) for info in infos]
    except (ValueError, OSError) as problem:
        ggml.ggml_free(context)
        raise CorruptWeightsError(
            f"the weights file {path} is corrupt or another model's ({problem}): {expected}"
        ) from None


def _parse(path: Path, context: Any) -> Any:
    file = ggml.gguf_init_from_file(os.fsencode(path), ggml.gguf_init_params(False, context))
    if not file:
        raise ValueError("ggml cannot read it as GGUF")
    return file


def _check_header(path: Path) -> None:
    if not path.is_file():
        raise ValueError("it is not a regular file")
    with path.open("rb") as stream:
        start = stream.read(METADATA_OFFSET + len(METADATA))
    if not start.startswith(b"GGUF"):
        raise ValueError("it is not GGUF" if start else "it is empty")
    if start[METADATA_OFFSET:] != METADATA:
        raise ValueError("its metadata is not what `save` writes")
    # Without a context the loader reads no data. With one, it aborts if a size is absurd.
    file = _parse(path, None)
    end = 0
    if (last := ggml.gguf_get_n_tensors(file) - 1) >= 0:
        end = ggml.gguf_get_data_offset(file) + ggml.gguf_get_tensor_offset(file, last)
        end += ggml.gguf_get_tensor_size(file, last)
    ggml.gguf_free(file)
    if (size := path.stat().st_size) < end:
        raise ValueError(f"it is truncated to {size} of {end} bytes")


def _checked(context: Any, info: WeightInfo) -> Any:
    tensor = ggml.ggml_get_tensor(context, info.name.encode())
    if not tensor:
        raise ValueError(f"it lacks the weight {info.name!r}")
    found = tensor.contents
    if found.type != ggml.GGML_TYPE_F32 or tuple(found.ne) != info.ne:
        raise ValueError(f"the weight {info.name!r} has another type or shape")
    data = (ctypes.c_char * ggml.ggml_nbytes(tensor)).from_address(found.data)
    if zlib.crc32(data) != info.crc32:
        raise ValueError(f"the weight {info.name!r} has other values")
    return tensor
