"""Grids as quantizers choose them, and the calls that put a value on one."""

from typing import Any, NamedTuple

import numpy as np
import torch

from parityfuzz.ops import grids
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import make_room
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import Domain, Numbers, noise

QUANTIZABLE = Domain(-1e6, 1e6, finite=True)
_LEAST_SCALE = 2.0**-12  # as XNNPACK's quantizer has it


class Scheme(NamedTuple):
    dtype: str
    low: int
    high: int
    symmetric: bool = False


BIAS = Scheme("int32", -(2**31), 2**31 - 1, symmetric=True)
_ACTIVATIONS = {
    Scheme("int8", -128, 127): 10.0,
    Scheme("uint8", 0, 255): 6.0,
    Scheme("int8", -128, 127, symmetric=True): 1.0,
    Scheme("int8", -127, 127, symmetric=True): 1.0,
    Scheme("uint8", 0, 127): 0.7,
    Scheme("int8", -8, 7): 0.7,
    Scheme("uint8", 0, 15): 0.4,
}
_WEIGHTS = {
    Scheme("int8", -127, 127, symmetric=True): 10.0,
    Scheme("int8", -128, 127, symmetric=True): 2.0,
    Scheme("int8", -128, 127): 1.5,
    Scheme("uint8", 0, 255): 2.0,
    Scheme("int8", -8, 7, symmetric=True): 1.5,
    Scheme("uint8", 0, 15): 0.5,
}


def for_activations(g: Builder) -> Scheme:
    return g.draw.weighted(list(_ACTIVATIONS), list(_ACTIVATIONS.values()))


def for_weights(g: Builder) -> Scheme:
    return g.draw.weighted(list(_WEIGHTS), list(_WEIGHTS.values()))


def any_scheme(g: Builder) -> Scheme:
    return g.draw.choice([*_ACTIVATIONS, *_WEIGHTS])


class Quantizer:
    """One grid, for one value or several. `granularity` is "tensor", "channel" or "token"."""

    def __init__(
        self,
        g: Builder,
        scheme: Scheme,
        scale: Numbers,
        zero_point: Numbers,
        granularity: str = "tensor",
        axis: int | None = None,
    ) -> None:
        """`scale` and `zero_point` broadcast to the values."""
        self._g, self.scheme, self._granularity, self._axis = g, scheme, granularity, axis
        self.scale, self._zero_point = scale, zero_point
        self._parameters: tuple[Any, Any] = scale.item(0), int(zero_point.item(0))
        self._overload = "default"
        if granularity != "tensor":
            self._parameters = self._tensors((scale.size,) if axis is not None else scale.shape)

    @classmethod
    def calibrated(
        cls,
        g: Builder,
        x: Value,
        scheme: Scheme,
        granularity: str = "tensor",
        axis: int | None = None,
    ) -> "Quantizer":
        """By the range of `x`. At times the range clips it, or the numbers are rounder or odder."""
        if not x.size or not x.lies_in(QUANTIZABLE):
            raise UnfitError
        shape = grids.parameter_shape(f"quantize_per_{granularity}", x.shape, axis)
        across = tuple(dim for dim, size in enumerate(shape) if size == 1)
        if not set(x.symbolic_axes) <= set(across):
            raise UnfitError
        rounds = [tensor.double().numpy() for tensor in x.rounds]
        least = np.min([one.min(across) for one in rounds], 0, initial=0).reshape(shape)
        most = np.max([one.max(across) for one in rounds], 0, initial=0).reshape(shape)
        if scheme.symmetric:
            most = np.maximum(most, -least)
            least = -most
        reach = g.draw.choice((1.0, 1.0, 1.0, 0.6, 0.25, 1.5))
        scale = np.maximum((most - least) * reach / (scheme.high - scheme.low), _LEAST_SCALE)
        if g.draw.chance(0.2):
            scale = 2.0 ** np.rint(np.log2(scale))
        zero_point = np.zeros(shape)
        if not scheme.symmetric:
            zero_point = np.rint(scheme.low - least * reach / scale)
            if g.draw.chance(0.3):
                zero_point += np.rint(noise(g.draw.seed(), scale.size) * 3).reshape(shape)
            zero_point = np.clip(zero_point, scheme.low, scheme.high)
        scale = np.asarray(scale, np.float32).astype(np.float64)
        return cls(g, scheme, scale, np.asarray(zero_point), granularity, axis)

    def take_tensors(self) -> None:
        """Give one scale and one zero point as tensors, as dynamic quantization does."""
        self._parameters, self._overload = self._tensors((1,)), "tensor"

    def _tensors(self, shape: tuple[int, ...]) -> tuple[Value, Value]:
        draw = self._g.draw
        return (
            stored(self._g, self.scale.reshape(shape), draw.choice(("float32", "float64"))),
            stored(
                self._g,
                self._zero_point.reshape(shape),
                draw.choice(("int64", "int64", "int32")),
            ),
        )

    def quantize(self, x: Value) -> Value:
        return self._call("quantize", x, self._parameters)

    def dequantize(self, integers: Value, dtype: str = "float32") -> Value:
        set_aside(self._g, integers)
        parameters, result = self._parameters, getattr(torch, dtype)
        if self._granularity == "token":
            return self._call("dequantize", integers, parameters, output_dtype=result)
        if self._axis is not None and self.scheme.symmetric and self._g.draw.chance(0.1):
            parameters = parameters[0], None
        out_dtype = None if dtype == "float32" else result
        return self._call("dequantize", integers, parameters, out_dtype=out_dtype)

    def integers(self, x: Value, *, const: float = 1.0) -> Value:
        """A new leaf with the integers that stand for `x`, as a quantized model stores a weight."""
        dtype, low, high, _ = self.scheme
        wholes = (np.rint(one.double().numpy() / self.scale) + self._zero_point for one in x.rounds)
        rounds = [np.array(np.clip(whole, low, high), dtype, order="C") for whole in wholes]
        return self._g.holding(rounds, const=const)

    def ties(self, like: Value) -> Value:
        """A new leaf with many values halfway between two steps."""

        def fill(seed: int) -> Numbers:
            halves = np.rint(noise(seed, like.size) * 8).reshape(like.shape) / 2
            return np.ravel(halves * self.scale).astype(np.float32)

        return self._g.filled(like.shape, "float32", fill, const=0.1)

    def _call(self, verb: str, x: Value, parameters: tuple[Any, Any], **more: Any) -> Value:
        axis = () if self._axis is None else (self._axis,)
        dtype, low, high, _ = self.scheme
        op = f"{verb}_per_{self._granularity}.{self._overload}"
        make_room(self._g, 1)
        return self._g.call(op, x, *parameters, *axis, low, high, getattr(torch, dtype), **more)


def set_aside(g: Builder, integers: Value) -> None:
    """Few ops of a quantized model read its integers."""
    if integers in g.pool and not g.draw.chance(0.05):
        g.pool.remove(integers)


def stored(g: Builder, numbers: Numbers, dtype: str) -> Value:
    return g.filled(numbers.shape, dtype, lambda _: numbers.astype(dtype).ravel(), const=1.0)
