"""Activations and clamps."""

import math

from parityfuzz.lowering.algebra import logic, special
from parityfuzz.lowering.algebra.dtypes import cast, number, result_type, settle, tensor_of
from parityfuzz.lowering.algebra.logic import at_least, greater, keep_nan, where
from parityfuzz.lowering.algebra.movement import along, narrow
from parityfuzz.lowering.algebra.special import softplus
from parityfuzz.lowering.algebra.tensor import Operand, Tensor
from parityfuzz.lowering.rules.registry import axis, float_rule, rule

rule("relu")(lambda x: special.relu(x).typed(x.dtype))
float_rule("silu")(lambda x: x.map("ggml_silu"))
float_rule("hardswish")(lambda x: x.map("ggml_hardswish"))
float_rule("hardsigmoid")(lambda x: keep_nan(x.map("ggml_hardsigmoid"), x))
float_rule("mish")(lambda x: x * softplus(x).map("ggml_tanh"))
float_rule("log_sigmoid")(lambda x: -softplus(-x))


@float_rule("gelu")
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    return special.gelu_tanh(x) if approximate == "tanh" else x.map("ggml_gelu_erf")


@float_rule("elu")
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if alpha == scale == input_scale == 1:
        return x.map("ggml_elu")
    return where(greater(x, 0), x * scale, special.expm1(x * input_scale) * (alpha * scale))


float_rule("selu")(lambda x: elu(x, 1.6732632423543772, 1.0507009873554805, 1))
float_rule("celu")(lambda x, alpha: elu(x, alpha, 1, 1 / alpha))


@float_rule("leaky_relu")
def leaky_relu(x: Tensor, slope: float) -> Tensor:
    # ggml_leaky_relu turns NaN into 0, and -0.0 into 0.0.
    return where(greater(x, 0), x, x * slope)


@float_rule("prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    slope = along(weight, 1, x.rank) if weight.size != 1 else weight.reshape()
    return where(greater(x, 0), x, x * slope)


@float_rule("softplus")
def scaled_softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return where(greater(x * beta, threshold), x, softplus(x * beta) / beta)


@float_rule("hardshrink")
def hardshrink(x: Tensor, limit: float) -> Tensor:
    return where(at_least(number(limit, x.dtype), abs(x)), 0, x)


@float_rule("softshrink")
def softshrink(x: Tensor, limit: float) -> Tensor:
    return x - logic.saturate(x, -limit, limit)


@float_rule("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    dim, half = axis(x, dim), x.shape[dim] // 2
    return narrow(x, dim, 0, half) * narrow(x, dim, half, half).map("ggml_sigmoid")


@rule("threshold")
def threshold(x: Tensor, limit: float, value: float) -> Tensor:
    below = at_least(limit if logic.is_float(x.dtype) else number(limit, x.dtype), x)
    return where(below, number(value, x.dtype), x).typed(x.dtype)


@rule("clamp clip")
def clamp(x: Tensor, low: float | None, high: float | None) -> Tensor:
    dtype = result_type(x, low, high)
    low = -math.inf if low is None else number(low, dtype)
    high = math.inf if high is None else number(high, dtype)
    return logic.clamp(cast(x, dtype), low, high).typed(dtype)


@rule("clamp.Tensor clip.Tensor")
def clamp_to_tensors(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    dtype = result_type(x, low, high)
    x = cast(x, dtype)
    if low is not None:
        x = logic.maximum(x, tensor_of(low, dtype))
    if high is not None:
        x = logic.minimum(x, tensor_of(high, dtype))
    return x.typed(dtype)


rule("clamp_min")(lambda x, low: clamp(x, low, None))
rule("clamp_max")(lambda x, high: clamp(x, None, high))
rule("clamp_min.Tensor")(lambda x, low: clamp_to_tensors(x, low, None))
rule("clamp_max.Tensor")(lambda x, high: clamp_to_tensors(x, None, high))


@rule("hardtanh")
def hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    return settle(logic.clamp(x, number(low, x.dtype), number(high, x.dtype)), x.dtype)


rule("relu6")(lambda x: hardtanh(x, 0, 6))
