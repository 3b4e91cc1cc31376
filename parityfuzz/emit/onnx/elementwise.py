"""Rules for ops on each element."""

import math
from typing import Any

import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.emit.onnx.rules import ANY, FLOAT, NUMBERS, Call, require, rule
from parityfuzz.emit.onnx.text import Tensor

_FUNCTIONS = (
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal "
    "Round Sigmoid Sin Sinh Sqrt Tan Tanh Abs Neg Relu Sign"
)
_SAME_NAME = {kind.lower(): kind for kind in _FUNCTIONS.split()}
_ARITHMETIC = {"mul": "Mul", "div": "Div", "pow": "Pow", "maximum": "Max", "minimum": "Min"}
_COMPARISONS = {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_LOGIC = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}


@rule("abs neg relu sign", NUMBERS)
@rule(" ".join(_SAME_NAME))
def function(c: Call) -> str:
    return c.op(_SAME_NAME[c.name], c.cast(c.x))


@rule("floor ceil round", NUMBERS)
def rounding(c: Call) -> str:
    return c.op(_SAME_NAME[c.name] if c.out.dtype in FLOAT else "Identity", c.x)


@rule("mul.Tensor mul.Scalar div.Tensor div.Scalar maximum minimum", NUMBERS)
@rule("pow.Tensor_Scalar pow.Tensor_Tensor")
def arithmetic(c: Call) -> str:
    other = c.exponent if c.name == "pow" else c.other
    return c.op(_ARITHMETIC[c.name], c.cast(c.x), c.cast(other))


@rule("add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Tensor rsub.Scalar", NUMBERS)
def addition(c: Call) -> str:
    first, second = map(c.cast, (c.other, c.x) if c.name == "rsub" else (c.x, c.other))
    if c.alpha != 1:
        second = c.op("Mul", second, c.cast(c.alpha))
    return c.op("Add" if c.name == "add" else "Sub", first, second)


@rule("square", NUMBERS)
def square(c: Call) -> str:
    x = c.cast(c.x)
    return c.op("Mul", x, x)


@rule("rsqrt")
def rsqrt(c: Call) -> str:
    return c.op("Reciprocal", c.op("Sqrt", c.cast(c.x)))


@rule("silu")
def silu(c: Call) -> str:
    return c.op("Mul", c.x, c.op("Sigmoid", c.x))


@rule("gelu")
def gelu(c: Call) -> str:
    require(c.approximate in ("none", "tanh"))
    if c.dialect.opset >= 20 and not c.is_double:
        return c.op("Gelu", c.x, approximate=f'"{c.approximate}"')
    if c.approximate == "none":
        gate = c.op("Erf", c.op("Div", c.x, c.cast(math.sqrt(2))))
    else:
        cubic = c.op("Add", c.x, c.op("Mul", c.op("Pow", c.x, c.cast(3)), c.cast(0.044715)))
        gate = c.op("Tanh", c.op("Mul", cubic, c.cast(math.sqrt(2 / math.pi))))
    return c.op("Mul", c.op("Mul", c.x, c.cast(0.5)), c.op("Add", gate, c.cast(1)))


@rule("mish")
def mish(c: Call) -> str:
    if c.dialect.opset >= 18:
        return c.op("Mish", c.x)
    return c.op("Mul", c.x, c.op("Tanh", c.op("Softplus", c.x)))


@rule("selu", ("float32", "float16"))
def selu(c: Call) -> str:
    return c.op("Selu", c.x)


@rule("hardswish")
def hardswish(c: Call) -> str:
    if c.dialect.opset >= 14 and not c.is_double:
        return c.op("HardSwish", c.x)
    return c.op("Mul", c.x, hardsigmoid(c))


@rule("hardsigmoid")
def hardsigmoid(c: Call) -> str:
    if c.is_double:
        return c.op(
            "Div", c.op("Clip", c.op("Add", c.x, c.cast(3)), *map(c.cast, (0, 6))), c.cast(6)
        )
    return c.op("HardSigmoid", c.x, alpha=1 / 6, beta=0.5)


@rule("leaky_relu")
def leaky_relu(c: Call) -> str:
    if c.is_double:
        return c.op("PRelu", c.x, c.cast(c.negative_slope))
    return c.op("LeakyRelu", c.x, alpha=float(c.negative_slope))


@rule("celu", ("float32",))
@rule("elu", without="scale input_scale")
def elu(c: Call) -> str:
    return c.op(c.name.capitalize(), c.x, alpha=float(c.alpha))


@rule("softplus", without="beta threshold")
def softplus(c: Call) -> str:
    return c.op("Softplus", c.x)


@rule("clamp clip clamp_min clamp_max hardtanh relu6", NUMBERS)
def clip(c: Call) -> str:
    low, high = {"hardtanh": (c.min_val, c.max_val), "relu6": (0, 6)}.get(c.name, (c.min, c.max))
    require(not any(math.isnan(bound or 0) for bound in (low, high)))  # ONNX does not rank NaN
    # A bound that is left out is the largest finite float. Exporters leave it out, so we do too
    # wherever that changes nothing.
    if None in (low, high) and c.may_be_infinite(c.out):
        low, high = -math.inf if low is None else low, math.inf if high is None else high
    return c.op("Clip", c.cast(c.x), c.cast(low), c.cast(high))


@rule(" ".join(f"{name}.Tensor {name}.Scalar" for name in (*_COMPARISONS, "ne")), ANY)
def comparison(c: Call) -> str:
    common = torch.result_type(_stand_in(c.x), _stand_in(c.other))
    dtype = "int64" if common == torch.bool else dtype_name(common)  # ONNX does not order booleans
    result = c.op(_COMPARISONS.get(c.name, "Equal"), c.cast(c.x, dtype), c.cast(c.other, dtype))
    return c.op("Not", result) if c.name == "ne" else result


def _stand_in(value: Tensor | float) -> Any:
    if isinstance(value, Tensor):
        return torch.empty(value.shape, dtype=getattr(torch, value.dtype), device="meta")
    return value


@rule(" ".join(_LOGIC), ANY)
def logic(c: Call) -> str:
    return c.op(_LOGIC[c.name], *map(c.cast, c.operands))


@rule("where.self where.ScalarOther where.ScalarSelf where.Scalar", NUMBERS)
def where(c: Call) -> str:
    return c.op("Where", c.cast(c.condition, "bool"), c.cast(c.self), c.cast(c.other))


@rule("masked_fill.Scalar masked_fill.Tensor", NUMBERS)
def masked_fill(c: Call) -> str:
    return c.op("Where", c.mask, c.cast(c.value), c.x)


@rule("to.dtype _to_copy type_as clone contiguous dropout", ANY)
def cast(c: Call) -> str | None:
    require(not c.train)
    if c.dialect.terse and c.name == "dropout" and c.x.dtype in FLOAT:
        return c.op("Dropout", c.x)
    return c.op("Identity", c.x) if c.x.dtype == c.out.dtype else c.cast(c.x)
