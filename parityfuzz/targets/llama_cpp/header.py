"""Reads a GGUF file's header with llama.cpp's own code. gguf-py takes seconds for a vocabulary."""

import ctypes
import functools
import itertools
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from parityfuzz.cases.gguf_header import Header, TensorPlace

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(
    enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "f4", "?", "", "", "u8", "i8", "f8"))
)


class _Opening(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", c_void_p))


@functools.cache
def _function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    import llama_cpp

    return ctypes.CFUNCTYPE(result, *arguments)((name, llama_cpp.llama_cpp._lib))


def read_header(path: Path) -> Header:
    opening = _function("gguf_init_from_file", c_void_p, c_char_p, _Opening)
    if not (file := opening(os.fsencode(path), _Opening(True))):
        raise RuntimeError("llama.cpp does not read the file")

    def get(name: str, result: Any, *indices: int) -> Any:
        function = _function(f"gguf_get_{name}", result, c_void_p, *[c_int64] * len(indices))
        answer = function(file, *indices)
        return answer.decode(errors="replace") if result is c_char_p else answer

    def numbers(address: int, dtype: str, count: int) -> list[Any]:
        data = ctypes.string_at(address, count * np.dtype(dtype).itemsize) if count else b""
        return list(np.frombuffer(data, dtype).tolist())

    def value(key: int) -> Any:
        if (kind := get("kv_type", c_int, key)) == _STRING:
            return get("val_str", c_char_p, key)
        if kind != _ARRAY:
            return numbers(get("val_data", c_void_p, key), _NUMBERS[kind], 1)[0]
        kind, count = get("arr_type", c_int, key), get("arr_n", c_size_t, key)
        if kind == _STRING:
            return [get("arr_str", c_char_p, key, index) for index in range(count)]
        return numbers(get("arr_data", c_void_p, key), _NUMBERS[kind], count)

    def place(tensor: int) -> TensorPlace:
        name = _function("ggml_type_name", c_char_p, c_int)(get("tensor_type", c_int, tensor))
        sizes = numbers(get("tensor_ne", c_void_p, tensor), "i8", 4)[::-1]
        return TensorPlace(
            name.decode().lower(),
            (*itertools.dropwhile(lambda size: size == 1, sizes[:-1]), sizes[-1]),
            get("data_offset", c_size_t) + get("tensor_offset", c_size_t, tensor),
            get("tensor_size", c_size_t, tensor),
        )

    try:
        keys, tensors = range(get("n_kv", c_int64)), range(get("n_tensors", c_int64))
        return Header(
            str(path),
            {get("key", c_char_p, key): value(key) for key in keys},
            {get("tensor_name", c_char_p, tensor): place(tensor) for tensor in tensors},
        )
    finally:
        _function("gguf_free", None, c_void_p)(file)
