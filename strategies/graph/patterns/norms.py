"""Norms and activations, written out in elementary ops."""

import math

from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import along, commuted, cube, near_miss
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_INPUTS = within(1e4)
_FLOAT32 = ("float32",)


def _squared(g: Builder, x: Value) -> Value:
    if g.draw.chance(0.25):
        return g.call("mul.Tensor", x, x)
    return g.call("pow.Tensor_Scalar", x, g.draw.choice((2, 2.0)))


@pattern("written layer norm", 1.5, nodes=7, dtypes=_FLOAT32, domain=_INPUTS, min_rank=2)
@pattern("written rms norm", nodes=5, dtypes=_FLOAT32, domain=_INPUTS, min_rank=2)
def norm(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "keepdim keepdim axis axes one_axis power eps eps_place sum sign top gain")
    if miss in ("keepdim", "one_axis", "gain") or x.shape[-1] == 1:
        x = cube(g, x, _INPUTS)
    dims = {"axis": [g.draw.integer(0, x.rank - 2)], "axes": [-2, -1]}.get(miss, [-1])
    keepdim, centred = miss != "keepdim", x
    if name == "written layer norm":
        mean = g.call("mean.dim", x, dims, keepdim=keepdim)
        centred = g.call("sub.Tensor", *((mean, x) if miss == "sign" else (x, mean)))
    squares = g.call("pow.Tensor_Scalar", centred, 4) if miss == "power" else _squared(g, centred)
    total = "sum.dim_IntList" if miss == "sum" else "mean.dim"
    variance = g.call(total, squares, [-2] if miss == "one_axis" else dims, keepdim=keepdim)
    eps = g.draw.choice((0.1, 1, 1e-2) if miss.startswith("eps") else (1e-5, 1e-6))
    top = x if miss == "top" else centred
    if miss == "eps_place":
        result = g.call("div.Tensor", top, g.call("add.Tensor", g.call("sqrt", variance), eps))
    else:
        result = _over_root(g, top, g.call("add.Tensor", variance, eps))
    shape = along(x, -2 if miss == "gain" else -1)
    if not g.draw.chance(0.15):
        result = commuted(g, "mul", result, g.weight(shape, x))
    if centred is not x and not g.draw.chance(0.15):
        commuted(g, "add", result, g.weight(shape, x))


def _over_root(g: Builder, top: Value, bottom: Value) -> Value:
    spelling = g.draw.choice(("sqrt", "rsqrt", "sqrt", "reciprocal"))
    if spelling == "rsqrt":
        return commuted(g, "mul", top, g.call("rsqrt", bottom))
    root = g.call("sqrt", bottom)
    if spelling == "reciprocal":
        return commuted(g, "mul", top, g.call("reciprocal", root))
    return g.call("div.Tensor", top, root)


@pattern("written softmax", 0.5, nodes=3, dtypes=_FLOAT32, domain=within(15), min_rank=2)
def softmax(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "keepdim axis shift_axis mean top")
    x = cube(g, x, within(15)) if miss == "keepdim" else x
    dim, other = g.draw.shuffled(range(-x.rank, 0))[::-1][:2]
    if miss == "shift_axis" or g.draw.chance(0.5):
        peak = g.call("amax", x, [other if miss == "shift_axis" else dim], keepdim=True)
        x = g.call("sub.Tensor", x, peak)
    powers = g.call("exp", x)
    total = "mean.dim" if miss == "mean" else "sum.dim_IntList"
    sums = g.call(total, powers, [other if miss == "axis" else dim], keepdim=miss != "keepdim")
    g.call("div.Tensor", x if miss == "top" else powers, sums)


@pattern("written gelu", 0.7, nodes=5, domain=within(30))
def gelu(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "inner one half gate cubic")
    off = g.draw.choice((2.0, 1.02, -1.0, 1.001))

    def constant(detail: str, value: float) -> float:
        return value * off if miss == detail else value

    if miss == "cubic" or g.draw.chance(0.4):
        cubic = g.call("mul.Tensor", g.call("pow.Tensor_Scalar", x, 3), constant("cubic", 0.044715))
        inner = commuted(g, "add", x, cubic)
        curve = g.call("tanh", g.call("mul.Tensor", inner, constant("inner", (2 / math.pi) ** 0.5)))
    else:
        curve = g.call("erf", g.call("div.Tensor", x, constant("inner", math.sqrt(2))))
    curve = g.call("add.Tensor", curve, constant("one", 1.0))
    gate = g.tensor(x.shape, x.dtype, within(30)) if miss == "gate" else x
    if g.draw.chance(0.5):
        g.call("mul.Tensor", commuted(g, "mul", gate, curve), constant("half", 0.5))
    else:
        commuted(g, "mul", g.call("mul.Tensor", gate, constant("half", 0.5)), curve)


@pattern("gated activation", 0.8, nodes=2, domain=within(200))
def gated(g: Builder, x: Value, name: str) -> None:
    """SiLU, quick GELU, Mish and hard swish."""
    miss = near_miss(g, "gate constant")
    kind = g.draw.choice(("silu", "quick", "mish", "hard"))
    if kind == "hard":
        shift, top, scale = (
            g.draw.choice((n, n + 1)) if miss == "constant" else n for n in (3, 6, 6)
        )
        curve = g.call("div.Tensor", g.call("clamp", g.call("add.Tensor", x, shift), 0, top), scale)
    elif kind == "mish":
        curve = g.call("tanh", g.call("softplus", x, beta=2 if miss == "constant" else None))
    else:
        slope = g.draw.choice((1.0, -1.702, 2)) if miss == "constant" else 1.702
        curve = g.call("sigmoid", g.call("mul.Tensor", x, slope) if kind == "quick" else x)
    commuted(g, "mul", g.tensor(x.shape, x.dtype, within(200)) if miss == "gate" else x, curve)


@pattern("written normalize", 0.4, nodes=3, dtypes=_FLOAT32, domain=_INPUTS, min_rank=2)
def normalize(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "keepdim order floor")
    x = cube(g, x, _INPUTS) if miss == "keepdim" else x
    order, dim = 1 if miss == "order" else 2, g.draw.integer(-x.rank, x.rank - 1)
    length = g.call("linalg_vector_norm", x, ord=order, dim=[dim], keepdim=miss != "keepdim")
    g.call("div.Tensor", x, g.call("clamp_min", length, 1.5 if miss == "floor" else 1e-12))
