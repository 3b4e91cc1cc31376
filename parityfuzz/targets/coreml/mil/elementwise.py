"""Elementwise ops, activations and reductions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def erfc(x: Any) -> Any:
    return np.vectorize(math.erfc, otypes=[float])(x)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def gelu(x: Any, mode: str = "EXACT") -> Any:
    if mode == "EXACT":
        return 0.5 * x * erfc(-x / math.sqrt(2))
    if mode == "TANH_APPROXIMATION":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * sigmoid(1.702 * x)


def cast(x: Any, dtype: str) -> Any:
    result = x.astype(dtype.replace("fp", "float"))
    if dtype.endswith("int16") and (abs(result - x) >= 1).any():
        raise NotImplementedError("MIL does not specify a cast that overflows 16 bits")
    return result


def softmax(x: Any, axis: int = -1) -> Any:
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def power(x: Any, y: Any) -> Any:
    if x.dtype.kind == "i" and np.all(y >= 0):
        return np.power(x, y)
    return typed_like(x, np.float_power(x, y))


def typed_like(x: Any, result: Any) -> Any:
    """Some ops keep an integer type though their result has a fraction. C and torch cut it off."""
    return np.asarray(result).astype(x.dtype)


def floor_div(x: Any, y: Any) -> Any:
    return x // y if x.dtype.kind == "i" else np.floor(x / y)


def rounded(x: Any) -> Any:
    if np.any((x % 1 == 0.5) & (x != 0.5)):
        raise NotImplementedError("MIL does not specify how round breaks a tie, except at 0.5")
    return np.round(x)


def clip(x: Any, alpha: Any, beta: Any) -> Any:
    if np.any((x < alpha) & (x > beta)):
        raise NotImplementedError("MIL does not specify clip between bounds that are crossed")
    return np.where(x < alpha, alpha, np.where(x > beta, beta, x))


def modulo(x: Any, y: Any) -> Any:
    if np.any((x < 0) != (y < 0)):
        raise NotImplementedError("MIL does not specify the sign of mod")
    return np.mod(x, y)


def per_channel(values: Any, x: Any) -> Any:
    return np.reshape(values, (-1,) + (1,) * (x.ndim - 2))


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axes: Any = None, keep_dims: bool = False) -> Any:
        over = None if axes is None else tuple(axes)
        return typed_like(x, function(x, axis=over, keepdims=bool(keep_dims)))

    return reduce


def arg_reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axis: int = -1, keep_dims: bool = False, output_dtype: str = "") -> Any:
        best = np.take_along_axis(x, function(x, axis=axis, keepdims=True), axis)
        if np.any(np.sum(x == best, axis) > 1):
            raise NotImplementedError("MIL does not specify which of equal extremes is indexed")
        return function(x, axis=axis, keepdims=bool(keep_dims))

    return reduce


def cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.zeros_like(x[:1]), x[:-1]])
    return np.moveaxis(np.cumsum(x, 0)[:: -1 if reverse else 1], 0, axis)


OPS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: np.abs(x),
    "acos": lambda x: np.arccos(x),
    "asin": lambda x: np.arcsin(x),
    "atan": lambda x: np.arctan(x),
    "atanh": lambda x: np.arctanh(x),
    "cast": cast,
    "ceil": lambda x: np.ceil(x),
    "clip": clip,
    "cos": lambda x: np.cos(x),
    "cosh": lambda x: np.cosh(x),
    "erf": lambda x: np.vectorize(math.erf, otypes=[float])(x),
    "exp": lambda x: np.exp(x),
    "exp2": lambda x: np.exp2(x),
    "floor": lambda x: np.floor(x),
    "inverse": lambda x, epsilon=1e-4: 1 / (x + epsilon),
    "log": lambda x, epsilon=1e-45: np.log(x + epsilon),
    "logical_not": lambda x: np.logical_not(x),
    "round": rounded,
    "rsqrt": lambda x, epsilon=1e-12: 1 / np.sqrt(x + epsilon),
    "sign": lambda x: typed_like(x, 1 * (x > 0) - 1 * (x < 0)),
    "sin": lambda x: np.sin(x),
    "sinh": lambda x: np.sinh(x),
    "sqrt": lambda x: np.sqrt(x),
    "square": lambda x: x * x,
    "tan": lambda x: np.tan(x),
    "tanh": lambda x: np.tanh(x),
    "threshold": lambda x, alpha: np.maximum(x, alpha),
    # Binary
    "add": lambda x, y: x + y,
    "equal": lambda x, y: x == y,
    "floor_div": floor_div,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "less": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "logical_and": lambda x, y: np.logical_and(x, y),
    "logical_or": lambda x, y: np.logical_or(x, y),
    "logical_xor": lambda x, y: np.logical_xor(x, y),
    "maximum": lambda x, y: np.where(x > y, x, y),
    "minimum": lambda x, y: np.where(x > y, y, x),
    "mod": modulo,
    "mul": lambda x, y: x * y,
    "not_equal": lambda x, y: x != y,
    "pow": power,
    "real_div": lambda x, y: typed_like(x, x / y),
    "select": lambda cond, a, b: np.where(cond, a, b),
    "sub": lambda x, y: x - y,
    # Activations
    "clamped_relu": lambda x, alpha, beta: np.minimum(np.where(x >= 0, x, alpha * x), beta),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": gelu,
    "leaky_relu": lambda x, alpha: np.where(x >= 0, x, alpha * x),
    "linear_activation": lambda x, alpha, beta: x * alpha + beta,
    "prelu": lambda x, alpha: np.where(x > 0, x, per_channel(alpha, x) * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "sigmoid": sigmoid,
    "sigmoid_hard": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "silu": lambda x: x * sigmoid(x),
    "softmax": softmax,
    "softplus": lambda x: np.logaddexp(0, x),
    "softplus_parametric": lambda x, alpha, beta: (
        per_channel(alpha, x) * np.logaddexp(0, per_channel(beta, x) * x)
    ),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "thresholded_relu": lambda x, alpha: np.where(x >= alpha, x, 0),
    # Reductions
    "cumsum": cumsum,
    "reduce_argmax": arg_reduction(np.argmax),
    "reduce_argmin": arg_reduction(np.argmin),
    "reduce_l1_norm": reduction(lambda x, **over: np.sum(np.abs(x), **over)),
    "reduce_l2_norm": reduction(lambda x, **over: np.sqrt(np.sum(x * x, **over))),
    "reduce_log_sum": reduction(lambda x, **over: np.log(np.sum(x, **over))),
    "reduce_log_sum_exp": reduction(np.logaddexp.reduce),
    "reduce_max": reduction(np.max),
    "reduce_mean": reduction(np.mean),
    "reduce_min": reduction(np.min),
    "reduce_prod": reduction(np.prod),
    "reduce_sum": reduction(np.sum),
    "reduce_sum_square": reduction(lambda x, **over: np.sum(x * x, **over)),
}
