"""A case as strict, readable JSON, with its large tensors beside it as safetensors."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from parityfuzz.cases.array import Array, numpy_dtype
from parityfuzz.cases.base import BadInputError, Case

C = TypeVar("C", bound=Case)

TENSOR_FILE = "case.safetensors"
MAX_ELEMENTS = 1 << 28
_INLINE_ELEMENTS = 256


def encode_case(case: Case) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The JSON, and the files that it refers to."""
    tensors: dict[str, Any] = {}

    def encode_array(array: Any) -> dict[str, Any]:
        if not isinstance(array, Array):
            raise TypeError(f"a case cannot hold a {type(array).__name__}")
        head = {"dtype": array.dtype, "shape": array.shape}
        if array.size <= _INLINE_ELEMENTS:
            values = _readable_values(array)
            return head | ({"hex": array.data.hex()} if values is None else {"values": values})
        name = f"t{len(tensors)}"
        native = array.dtype.startswith(("int", "uint", "float16", "float32", "float64"))
        tensors[name] = array.numpy() if native else np.frombuffer(array.data, np.uint8)
        return head | {"tensor": name}

    data = spell_floats(msgspec.to_builtins(case, enc_hook=encode_array))
    return data, {TENSOR_FILE: safetensors.numpy.save(tensors)} if tensors else {}


def decode_case(case_type: type[C], data: Any, files: Mapping[str, bytes]) -> C:
    try:
        stored = dict(safetensors.deserialize(files[TENSOR_FILE])) if TENSOR_FILE in files else {}
        return msgspec.convert(
            read_floats(data), case_type, dec_hook=lambda _, array: _decode_array(array, stored)
        )
    except safetensors.SafetensorError as error:
        raise BadInputError(f"{error} (in {TENSOR_FILE})") from error
    except msgspec.ValidationError as error:
        raise BadInputError(str(error)) from error


def spell_floats(data: Any) -> Any:
    """JSON has no NaN or infinity, so they become {"float": "nan"} and the like."""
    if isinstance(data, float) and not math.isfinite(data):
        return {"float": repr(float(data))}
    if isinstance(data, dict):
        return {key: spell_floats(value) for key, value in data.items()}
    return [spell_floats(item) for item in data] if isinstance(data, (list, tuple)) else data


def read_floats(data: Any) -> Any:
    if isinstance(data, dict):
        if len(data) == 1 and data.get("float") in ("nan", "inf", "-inf"):
            return float(data["float"])
        return {key: read_floats(value) for key, value in data.items()}
    return [read_floats(item) for item in data] if isinstance(data, list) else data


def _readable_values(array: Array) -> list[Any] | None:
    """The values as numbers, unless that would lose a bit, such as a NaN's payload."""
    try:
        flat = array.numpy().ravel()
    except TypeError:
        return None
    if flat.dtype.kind == "c":
        return None
    # str gives the fewest digits that identify a float of that width.
    values = flat.tolist() if flat.dtype.kind in "biu" else [float(str(value)) for value in flat]
    return values if _to_bytes(values, array.dtype) == array.data else None


def _to_bytes(values: list[Any], dtype: str) -> bytes:
    with np.errstate(all="ignore"):
        return np.array(values, numpy_dtype(dtype)).tobytes()


class _StoredArray(msgspec.Struct, forbid_unknown_fields=True):
    dtype: str
    shape: tuple[int, ...]
    values: list[bool | int | float] | None = None
    hex: str | None = None
    tensor: str | None = None


def _decode_array(data: Any, stored: Mapping[str, Any]) -> Array:
    """msgspec turns a ValueError or TypeError into a message that says where it stands."""
    array = msgspec.convert(data, _StoredArray)
    if min(array.shape, default=0) < 0 or len(array.shape) > 32:
        raise ValueError(f"{list(array.shape)[:33]} is not a shape")
    if math.prod(size or 1 for size in array.shape) > MAX_ELEMENTS:
        raise ValueError(f"a tensor of shape {list(array.shape)} is past {MAX_ELEMENTS:,} elements")
    if not array.dtype.isidentifier() or numpy_dtype(array.dtype).kind in "OSUMm":
        raise ValueError(f"{array.dtype!r} is not a tensor's dtype")
    dtype = numpy_dtype(array.dtype)
    if array.tensor is not None:
        if array.tensor not in stored:
            raise ValueError(f"{TENSOR_FILE} is missing, or lacks the tensor {array.tensor!r}")
        content = bytes(stored[array.tensor]["data"])
    elif array.hex is not None:
        content = bytes.fromhex(array.hex)
    else:
        try:
            content = _to_bytes(array.values or [], array.dtype)
        except OverflowError as error:
            raise ValueError(str(error)) from error
    if dtype.name != array.dtype or len(content) != math.prod(array.shape) * dtype.itemsize:
        raise ValueError(f"{len(content)} bytes are not a {array.dtype}{list(array.shape)}")
    return Array(array.dtype, array.shape, content)
