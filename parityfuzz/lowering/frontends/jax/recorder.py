"""How a primitive is declared: it takes the recorder, its operands and its parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from parityfuzz.lowering.errors import UnsupportedOpError
from parityfuzz.lowering.source import Op, Use, schema

Ints = Sequence[int]
PRIMITIVES: dict[str, Callable[..., Any]] = {}


def torch_dtype(dtype: Any) -> torch.dtype:
    found = getattr(torch, str(dtype), None)
    if not isinstance(found, torch.dtype) or str(dtype) in ("int4", "uint4", "int2", "uint2"):
        raise UnsupportedOpError("input", f"ggml does not compute in {dtype}")
    return found


class Aten:
    """Records the calls that one equation after another becomes."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.equation: Any = None

    def __call__(self, op: str, *args: Any, results: int = 1) -> Use:
        """The first result."""
        op = op if "." in op else f"{op}.default"
        listed = [list(a) if isinstance(a, tuple | range) else a for a in args]
        ids = tuple(f"v{len(self.ops)}:{index}" for index in range(results))
        self.ops.append(Op(op, dict(zip(schema(op).arguments, listed, strict=False)), ids))
        return Use(ids[0])

    def shape(self, operand: int = 0) -> tuple[int, ...]:
        return tuple(self.equation.invars[operand].aval.shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.equation.outvars[0].aval.shape)

    @property
    def dtype(self) -> torch.dtype:
        return torch_dtype(self.equation.outvars[0].aval.dtype)

    def unsupported(self, reason: str) -> UnsupportedOpError:
        return UnsupportedOpError(self.equation.primitive.name, reason)


def primitive(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        PRIMITIVES.update(dict.fromkeys(names.split(), function))
        return function

    return register
