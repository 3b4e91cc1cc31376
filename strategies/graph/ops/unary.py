"""Elementwise ops of one tensor, and casts."""

import torch

from parityfuzz.ops.dtypes import COMPLEX, DTYPES, EXACT, FLOATS, NUMBERS
from parityfuzz.strategies.graph.attributes import castable, level, maybe, some, torch_dtype
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import mover, op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import ANYWHERE, EXTREMES, NONZERO, POSITIVE, STEPS, Value
from parityfuzz.strategies.values import Domain, within

PROMOTING = (*FLOATS, "int64", "int32")  # for ops that take integers and give floats
SIGNED = (*FLOATS, "int64", "int32", "int16", "int8")


@op("relu", 3, dtypes=NUMBERS, empty=True)
@op("neg abs", 1.5, dtypes=(*SIGNED, *COMPLEX), domain=within(2**30), empty=True)
@op("sign", 0.6, dtypes=SIGNED, empty=True, edges=STEPS)
@op("square", dtypes=NUMBERS, domain=within(200), empty=True)
@op("sigmoid tanh", 1.5, dtypes=PROMOTING, empty=True, edges=EXTREMES)
@op("silu", empty=True, edges=EXTREMES)
@op("mish hardswish hardsigmoid relu6 selu log_sigmoid", 0.6, empty=True, edges=EXTREMES)
@op("exp", 1.5, dtypes=(*PROMOTING, *COMPLEX), domain=Domain(-80, 10), empty=True)
@op("exp2 expm1 sinh cosh", 0.4, domain=within(10), empty=True, edges=EXTREMES)
@op("log sqrt rsqrt", dtypes=PROMOTING, domain=POSITIVE, empty=True)
@op("log2 log10", 0.4, domain=POSITIVE)
@op("log1p", 0.5, domain=Domain(-0.9, 1e8), edges=EXTREMES)
@op("reciprocal", dtypes=PROMOTING, domain=NONZERO, empty=True)
@op("sin cos", 0.8, dtypes=PROMOTING, domain=within(500), empty=True)
@op("tan", 0.4, domain=within(20))
@op("asin acos atanh", 0.3, domain=within(0.99))
@op("atan asinh erf", 0.5, edges=EXTREMES)
@op("erfc", 0.3, domain=within(8))
@op("acosh", 0.3, domain=Domain(1.01, 1e8))
@op("floor ceil trunc", 0.6, dtypes=PROMOTING, empty=True, edges=STEPS)
@op("frac", 0.3, domain=within(1e4), edges=STEPS)
@op("isnan isinf isfinite", 0.4, flavour="exact", domain=ANYWHERE, empty=True)
@op("logical_not", flavour="exact", dtypes=("bool", *NUMBERS), empty=True)
@op("bitwise_not", flavour="exact", dtypes=EXACT, domain=ANYWHERE, empty=True)
@mover("detach", 0.4)
def without_attributes(g: Builder, x: Value, name: str) -> None:
    g.call(name, x)


@op("gelu", empty=True, edges=EXTREMES)
def gelu(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, approximate=("tanh",)))


@op("leaky_relu", empty=True)
def leaky_relu(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, negative_slope=(0.2, 0.0, 1, 2.0, -0.5, 1e-6)))


@op("elu", edges=EXTREMES)
def elu(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, alpha=(0.5, 2, -1.0, 0.0), scale=(2.0, 0.5), input_scale=(0.5, 2)))


@op("celu", 0.5)
def celu(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, alpha=(0.5, 2, 3.0)))


@op("softplus", 1.2, edges=EXTREMES)
def softplus(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, beta=(2, 0.5, 10.0, -1.0), threshold=(1, 5.0, 0.5, 0)))


@op("hardshrink softshrink", 0.4, edges=STEPS)
def shrink(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, lambd=(1.0, 0.25, 2, 0.0)))


@op("threshold", 0.4, edges=STEPS)
def threshold(g: Builder, x: Value, name: str) -> None:
    limit = level(g, x)
    g.call(name, x, limit, limit if g.draw.chance(0.2) else level(g, x))


@op("hardtanh", empty=True)
def hardtanh(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, min_val=(0, -2.0, -0.5, 0.25), max_val=(6, 2.0, 0.5, 3)))


@op("clamp", 3, dtypes=NUMBERS, empty=True, edges=EXTREMES)
@op("clip", 0.3, dtypes=NUMBERS)
def clamp(g: Builder, x: Value, name: str) -> None:
    given = g.draw.choice((("min", "max"), ("min",), ("max",)))
    if g.draw.chance(0.15):
        g.call(f"{name}.Tensor", x, **{bound: g.partner(x) for bound in given})
    else:  # where min exceeds max, torch gives max
        bounds = sorted((level(g, x) for _ in given), reverse=g.draw.chance(0.08))
        g.call(name, x, **dict(zip(given, bounds, strict=True)))


@op("clamp_min clamp_max", 0.7, dtypes=NUMBERS, empty=True, edges=EXTREMES)
def clamp_one_side(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.15):
        g.call(f"{name}.Tensor", x, g.partner(x))
    else:
        g.call(name, x, level(g, x))


@op("round", 0.8, domain=within(1e6), empty=True, edges=STEPS)
def round_(g: Builder, x: Value, name: str) -> None:
    if x.dtype == "float32" and g.sets("decimals") and g.draw.chance(0.5):
        g.call("round.decimals", x, decimals=g.draw.choice((1, 2, -1, 0)))
    else:
        g.call(name, x)


@op("logit", 0.3, domain=Domain(0.01, 0.99))
def logit(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **some(g, eps=(0.25, 1e-6, 0.125)))


@op("nan_to_num", 0.4, domain=ANYWHERE)
def nan_to_num(g: Builder, x: Value, name: str) -> None:
    ends = some(g, posinf=(100.0, 0.0), neginf=(-100.0, 1.0))
    if not x.span.finite:  # the defaults are the dtype's extremes, which differ in float64
        ends = {"posinf": 50.0, "neginf": -50.0} | ends
    g.call(name, x, nan=maybe(g, "nan", (1.5, -1.0)), **ends)


@op("prelu", 0.7, min_rank=1)
def prelu(g: Builder, x: Value, name: str) -> None:
    channels = x.shape[1] if x.rank > 1 and not g.draw.chance(0.3) else 1
    g.call(name, x, g.weight((channels,), x))


@op("glu", 0.7, min_rank=1)
def glu(g: Builder, x: Value, name: str) -> None:
    even = [dim for dim in range(-x.rank, x.rank) if x.shape[dim] % 2 == 0]
    if not even:
        raise UnfitError
    g.call(name, x, dim=g.draw.choice(even))


@op("dropout")
def dropout(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, g.draw.choice((0.5, 0.1, 0.0)), False)


@op("to", dtypes=DTYPES, domain=ANYWHERE, empty=True, edges=STEPS)
@op("_to_copy type_as", 0.3, dtypes=DTYPES, domain=ANYWHERE, empty=True)
def cast(g: Builder, x: Value, name: str) -> None:
    dtypes = castable(g, x)
    if not dtypes or (dtypes == [x.dtype] and not g.draw.chance(0.1)):
        raise UnfitError
    dtype = g.draw.choice(dtypes)
    if name == "type_as":
        g.call(name, x, g.partner(x, dtype=dtype))
    else:
        g.call("to.dtype" if name == "to" else name, x, dtype=torch_dtype(dtype))


@mover("clone contiguous", 0.7)
def copy(g: Builder, x: Value, name: str) -> None:
    formats = [torch.contiguous_format]
    if x.rank == 4 and "layouts" in g.flavours:
        formats.append(torch.channels_last)
    memory_format = maybe(g, "memory_format", formats)
    result = g.call(name, x, memory_format=memory_format)
    result.row_major = (memory_format or name) in ("contiguous", torch.contiguous_format)
