"""A value while it is being lowered, with ggml's arithmetic as its operators.

Every value is contiguous float32 in ggml, whatever its rank and dtype here. So a reshape is free,
and each primitive folds the dims that it does not touch. Operators know nothing of dtypes.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parityfuzz.lowering.builder import current, unsupported
from parityfuzz.lowering.program import Floats, Shape, ggml_sizes

EXACT = 2**24  # float32 holds every integer of smaller magnitude
TOO_LARGE = "an integer reaches 2^24, and ggml computes in float32"
CARRIED = frozenset(
    ("float32", "float16", "bfloat16", "bool", "uint8", "int8", "int16", "int32", "int64")
)


class Constant:
    """Values that are known while lowering. They enter the program when a call needs them."""

    __slots__ = ("call", "half", "name", "values")

    def __init__(self, values: NDArray[Any], name: str) -> None:
        self.values, self.name = values, name  # named after the weight that they derive from
        self.call: int | None = None
        self.half: int | None = None  # the weight that `call` widens, if it is stored as float16

    def enter(self, dtype: str) -> int:
        if self.call is None:
            require_carried(dtype)
            values = np.array(self.values, np.float32, order="C", ndmin=1)  # the model may change
            if self.values.dtype.kind == "i" and values.size and np.abs(values).max() >= EXACT:
                raise unsupported(TOO_LARGE)
            bits = values.reshape(-1).view(np.uint32)
            if not self.name and bits.size > 1 and (bits == bits[0]).all():
                self.call = expand(constant(values.flat[0]), values.shape).base()
            elif self.name and values.size:
                self.call = self._enter_weight(values, dtype)
            else:
                self.call = current.get().add_table(values)
        return self.call

    def _enter_weight(self, values: Floats, dtype: str) -> int:
        builder = current.get()
        if dtype == "float16" or (dtype, builder.weights_dtype) == ("float32", "float16"):
            with np.errstate(all="ignore"):
                halves = values.astype(np.float16)
            if np.array_equal(halves, values, equal_nan=True):
                self.half = builder.add_weight(halves, self.name)
                return _widened(Tensor(values.shape, "float16", self.half))
        return builder.add_weight(values, self.name)


class Tensor:
    __slots__ = ("_node", "data", "dtype", "shape", "size", "unpermuted")

    def __init__(
        self, shape: Shape, dtype: str, data: int | Constant, node: int | None = None
    ) -> None:
        self.shape, self.dtype, self.data, self._node = shape, dtype, data, node
        self.size: int = math.prod(shape)
        # If `permute` made this: its operand and its order.
        self.unpermuted: tuple[Tensor, Sequence[int]] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> NDArray[Any] | None:
        return self.data.values.reshape(self.shape) if isinstance(self.data, Constant) else None

    def base(self) -> int:
        """The call that holds the values, in whatever shape."""
        return self.data.enter(self.dtype) if isinstance(self.data, Constant) else self.data

    def node(self) -> int:
        """A call that holds the values in this shape."""
        if self._node is None:
            builder, self._node, ne = current.get(), self.base(), ggml_sizes(self.shape)
            if builder.sizes[self._node] != ne:
                self._node = builder.add("ggml_reshape_4d", ne, (self._node,), ne)
        return self._node

    def reshape(self, *shape: int) -> Tensor:
        if shape == self.shape:
            return self
        result = Tensor(shape, self.dtype, self.data)
        assert result.size == self.size, f"{self.shape} cannot become {shape}"
        return result

    def typed(self, dtype: str) -> Tensor:
        """The same values, which `dtype` must hold exactly."""
        if dtype == self.dtype:
            return self
        if isinstance(self.data, Constant):
            self.base()  # refuses what float32 cannot hold
        return Tensor(self.shape, dtype, self.data, self._node)

    def map(self, function: str, *scalars: float | str) -> Tensor:
        """Apply a ggml function that keeps the shape. Most calls are these, hence the shortcut."""
        if self._node is None:
            return call(function, self.shape, self, *scalars)
        builder = current.get()
        index = builder.add(function, builder.sizes[self._node], (self._node,), scalars)
        return Tensor(self.shape, "float32", index, index)

    def __add__(self, other: Operand) -> Tensor:
        if not isinstance(other, Tensor) and single(other):  # a zero bias would keep -0.0
            return self.map("ggml_scale_bias", 1.0, single(other))
        return _binary("ggml_add", self, lift(other))

    def __sub__(self, other: Operand) -> Tensor:
        if isinstance(other, Tensor) or not other:
            return _binary("ggml_sub", self, lift(other))
        return self + -other

    def __rsub__(self, other: float) -> Tensor:
        if single(other):
            return self.map("ggml_scale_bias", -1.0, single(other))
        return _binary("ggml_sub", lift(other), self)

    def __mul__(self, other: Operand) -> Tensor:
        if isinstance(other, Tensor):
            return _binary("ggml_mul", self, other)
        return self.map("ggml_scale", single(other))

    def __truediv__(self, other: Operand) -> Tensor:
        return _binary("ggml_div", self, lift(other))

    def __rtruediv__(self, other: float) -> Tensor:
        return _binary("ggml_div", lift(other), self)

    def __neg__(self) -> Tensor:
        return self.map("ggml_neg")

    def __abs__(self) -> Tensor:
        return self.map("ggml_abs")

    __radd__, __rmul__ = __add__, __mul__


Operand = Tensor | float


def require_carried(dtype: str) -> None:
    if dtype not in CARRIED:
        raise unsupported(f"ggml does not compute in {dtype}")


def single(number: float) -> float:
    """`number` rounded to float32."""
    return ctypes.c_float(number).value


def constant(values: ArrayLike, dtype: str = "float32", name: str = "") -> Tensor:
    array = np.asarray(values)
    return Tensor(array.shape, dtype, Constant(array, name))


def lift(value: Operand) -> Tensor:
    return value if isinstance(value, Tensor) else constant(single(value))


def full(shape: Sequence[int], value: float, dtype: str = "float32") -> Tensor:
    return constant(np.broadcast_to(value, tuple(shape)), dtype)


def arange(count: int) -> Tensor:
    if count >= EXACT:
        raise unsupported(TOO_LARGE)
    return call("ggml_arange", (count,), 0.0, float(count), 1.0)


def call(function: str, shape: Shape, *arguments: Any, dtype: str = "float32") -> Tensor:
    """Record one ggml call, whose result has `shape`. ggml never sees an empty tensor."""
    if 0 in shape:
        return full(shape, 0, dtype)
    tensors: list[int | None] = []
    for argument in arguments:
        if isinstance(argument, Tensor):
            if not argument.size:
                raise unsupported("an operand is empty, and the result is not")
            tensors.append(argument.node())
        elif argument is None:
            tensors.append(None)
        else:
            break
    scalars = arguments[len(tensors) :]
    index = current.get().add(function, ggml_sizes(shape), tuple(tensors), scalars)
    return Tensor(shape, dtype, index, index)


def _widened(half: Tensor) -> int:
    """ggml's products would round their other operand to float16, so no op sees such a weight.

    Gathering it as one row converts with vector instructions, which `ggml_cast` does not.
    """
    first = arange(1).map("ggml_cast", "GGML_TYPE_I32")
    return call("ggml_get_rows", (1, half.size), half.reshape(1, half.size), first).base()


def as_stored(x: Tensor) -> Tensor:
    """`x` for `ggml_get_rows` alone, which widens only the rows that it takes."""
    if not isinstance(x.data, Constant) or x.dtype not in ("float16", "float32"):
        return x
    x.base()
    return x if x.data.half is None else Tensor(x.shape, x.dtype, x.data.half)


def broadcast_shape(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size != 1:
                result[dim] = size
    return tuple(result)


def _runs(part: Shape, whole: Shape) -> tuple[list[int], list[int]]:
    """Both shapes, with neighbouring dims merged where `part` repeats along both or neither."""
    parts: list[int] = []
    wholes: list[int] = []
    for own, size in zip((1,) * (len(whole) - len(part)) + part, whole, strict=True):
        if size == 1:
            continue
        if parts and (parts[-1] == 1) == (own == 1):
            parts[-1] *= own
            wholes[-1] *= size
        else:
            parts.append(own)
            wholes.append(size)
    return parts, wholes


def expand(x: Tensor, shape: Shape) -> Tensor:
    size = math.prod(shape)
    if size == x.size:
        return x.reshape(*shape)
    if not size:
        return full(shape, 0, x.dtype)
    parts, wholes = _runs(x.shape, shape)
    for dim, repeats in enumerate(wholes):
        if parts[dim] == 1:
            outer, inner = math.prod(parts[:dim]), math.prod(parts[dim + 1 :])
            grown, x = (outer, repeats, inner), x.reshape(outer, 1, inner)
            x = call("ggml_repeat_4d", grown, x, *ggml_sizes(grown), dtype=x.dtype)
            parts[dim] = repeats
    return x.reshape(*shape)


def _binary(function: str, a: Tensor, b: Tensor) -> Tensor:
    """ggml repeats only the second operand, and only along four dims."""
    if a.shape == b.shape:
        return call(function, a.shape, a, b)
    shape = broadcast_shape(a.shape, b.shape)
    if 0 in shape:
        return full(shape, 0.0)
    if a.size < b.size and function in ("ggml_add", "ggml_mul"):
        a, b = b, a
    a = expand(a, shape)
    if len(shape) <= 4 or b.size == 1:
        return call(function, shape, a, b)
    parts, wholes = _runs(b.shape, shape)
    if len(parts) > 4:
        return call(function, shape, a, expand(b, shape))
    return call(function, tuple(wholes), a.reshape(*wholes), b.reshape(*parts)).reshape(*shape)
