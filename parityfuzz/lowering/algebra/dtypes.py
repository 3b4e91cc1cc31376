"""torch's dtypes on top of float32: promotion, rounding, wrapping and range guards."""

import functools
from typing import Any

import torch

from parityfuzz.lowering.algebra.logic import greater, guarded, is_float, is_zero, positive
from parityfuzz.lowering.algebra.tensor import (
    EXACT,
    TOO_LARGE,
    Constant,
    Operand,
    Tensor,
    constant,
    require_carried,
)
from parityfuzz.lowering.builder import unsupported

_HALVES = {"float16": "GGML_TYPE_F16", "bfloat16": "GGML_TYPE_BF16"}
_NARROW = {"uint8": (0, 2**8), "int8": (-(2**7), 2**8), "int16": (-(2**15), 2**16)}  # least, span
_OF_SCALAR = {bool: "bool", int: "int64", float: "float32"}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def from_torch(tensor: torch.Tensor, name: str = "") -> Tensor:
    dtype = dtype_name(tensor.dtype)
    if dtype.startswith("float8"):
        require_carried(dtype)
    return constant((tensor.float() if dtype in _HALVES else tensor).numpy(force=True), dtype, name)


def to_torch(x: Tensor) -> torch.Tensor:
    """A copy of a constant."""
    assert x.known is not None
    return torch.from_numpy(x.known.copy()).to(getattr(torch, x.dtype))


@functools.cache
def _promote(a: str, b: str) -> str:
    return dtype_name(torch.promote_types(getattr(torch, a), getattr(torch, b))) if a else b


def result_type(*operands: Operand | None) -> str:
    """Dimensioned tensors outrank 0-d ones, and those Python numbers, within one kind of dtype."""
    ranked = ["", "", ""]
    for operand in operands:
        if isinstance(operand, Tensor):
            place = 0 if operand.shape else 1
            ranked[place] = _promote(ranked[place], operand.dtype)
        elif operand is not None:
            if type(operand) not in _OF_SCALAR:
                raise unsupported(f"ggml does not compute with a {type(operand).__name__}")
            ranked[2] = _promote(ranked[2], _OF_SCALAR[type(operand)])
    result = ""
    for dtype in filter(None, ranked):
        if result in ("", "bool") or (is_float(dtype) and not is_float(result)):
            result = _promote(result, dtype)
    return result


def float_type(*operands: Operand | None) -> str:
    dtype = result_type(*operands)
    return dtype if is_float(dtype) else "float32"


def settle(raw: Tensor, dtype: str) -> Tensor:
    """A float32 result of arithmetic, as `dtype` would have held it."""
    if dtype == "float32":
        return raw.typed(dtype)
    require_carried(dtype)
    if dtype in _HALVES:
        return raw.map("ggml_cast", _HALVES[dtype]).map("ggml_cast", "GGML_TYPE_F32").typed(dtype)
    if dtype == "bool":
        return positive(abs(raw)).typed(dtype)
    return _wrap(exact(raw + 0), dtype)  # the sum turns -0.0 into 0.0


def exact(integers: Tensor) -> Tensor:
    return guarded(integers, 1 - greater(EXACT, abs(integers)), TOO_LARGE)


def _wrap(x: Tensor, dtype: str) -> Tensor:
    if dtype in _NARROW:
        least, span = _NARROW[dtype]
        x = x - (x * (1 / span)).map("ggml_floor") * span
        if least:
            x = x - greater(x, span + least - 1) * span
    return x.typed(dtype)


def cast(x: Tensor, dtype: str) -> Tensor:
    if dtype == x.dtype:
        return x
    if isinstance(x.data, Constant):
        return from_torch(to_torch(x).to(getattr(torch, dtype)), x.data.name)
    require_carried(dtype)
    if dtype == "bool":
        return (1 - is_zero(x)).typed(dtype)
    if x.dtype == "bool":
        return x.typed(dtype)
    if is_float(dtype):
        return settle(x, dtype)
    return settle(x.map("ggml_trunc"), dtype) if is_float(x.dtype) else _wrap(x, dtype)


def number(value: float, dtype: str) -> float:
    """A Python number as `dtype` holds it."""
    if dtype in _HALVES:
        return float(torch.tensor(value, dtype=torch.float64).to(getattr(torch, dtype)))
    if is_float(dtype):
        return float(value)
    if dtype == "bool":
        return float(bool(value))
    if dtype in _NARROW and abs(value) < 2**63:
        least, span = _NARROW[dtype]
        return float((int(value) - least) % span + least)
    if not abs(value) < EXACT:
        raise unsupported(TOO_LARGE)
    return float(int(value))


def tensor_of(value: Operand, dtype: str) -> Tensor:
    if isinstance(value, Tensor):
        return cast(value, dtype)
    require_carried(dtype)
    return from_torch(torch.tensor(number(value, dtype)).to(getattr(torch, dtype)))


def operand_of(value: Operand, dtype: str) -> Any:
    """An operand of arithmetic in `dtype`. torch keeps a number's float32 precision there."""
    if isinstance(value, Tensor):
        return cast(value, dtype)
    return float(value) if is_float(dtype) else number(value, dtype)
