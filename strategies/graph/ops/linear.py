"""Matrix products, attention and norms."""

import math

import numpy as np

from parityfuzz.ops.dtypes import COMPLEX, FLOATS, FULL_FLOATS
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.attributes import axis, factor, maybe, resized, some
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import NONZERO, SPREADS, Value
from parityfuzz.strategies.shapes import (
    Shape,
    draw_boundary,
    draw_broadcastable,
    draw_divisor,
    draw_side,
)
from parityfuzz.strategies.values import Domain, Numbers, within

FACTORS = within(2000)
EPSILONS = (1e-6, 1e-3, 0.1, 1e-12, 1.0, 1e-2)
_LOGITS = Domain(-40, 40, finite=True)


def width(g: Builder, x: Value) -> int:
    """A new axis: often as long as the last of `x`, so that a transposed operand still fits."""
    if x.shape[-1] <= 16 and g.draw.chance(0.3):
        return max(x.shape[-1], 1)
    if "boundary" in g.flavours and x.size < 100 and g.draw.chance(0.5):
        side = draw_boundary(g.draw, 129)
        g.max_elements = max(g.max_elements, side * x.size)
        return side
    if "large" in g.flavours and x.shape[-1] > 16 and g.draw.chance(0.7):
        return draw_boundary(g.draw, min(x.shape[-1], (1 << 17) // x.shape[-1]))
    return draw_side(g.draw, 6 if x.size < 4096 else 2)


def _matrix(g: Builder, shape: Shape, x: Value, fan_in: int) -> Value:
    if not x.floating:
        return g.tensor(shape, x.dtype, within(20))
    if g.draw.chance(0.5):
        return g.weight(shape, x, fan_in)
    return g.tensor(shape, x.dtype, within(30 if x.dtype == "float16" else 2000), const=0.1)


@op(
    "matmul",
    4,
    dtypes=(*FLOATS, "int64", "int32", *COMPLEX),
    domain=FACTORS,
    min_rank=1,
    empty=True,
)
def matmul(g: Builder, x: Value, name: str) -> None:
    batch = draw_broadcastable(g.draw, x.shape[:-2]) if g.draw.chance(0.6) else ()
    if x.rank < 3 and x.size < 100 and g.draw.chance(0.2):
        batch = (draw_side(g.draw, 3),)
    on_left = g.draw.chance(0.25)
    inner = x.shape[-2] if on_left and x.rank > 1 else x.shape[-1]
    shape = (*batch, width(g, x), inner) if on_left else (*batch, inner, width(g, x))
    other = _matrix(g, (inner,) if g.draw.chance(0.1) else shape, x, inner)
    g.call(name, *((other, x) if on_left else (x, other)))


@op("mm addmm", 1.2, domain=FACTORS, min_rank=2, max_rank=2, empty=True)
@op("bmm baddbmm", 0.8, domain=FACTORS, min_rank=3, max_rank=3, empty=True)
@op("mv addmv", 0.3, domain=FACTORS, min_rank=2, max_rank=2)
@op("dot", 0.3, domain=FACTORS, min_rank=1, max_rank=1)
def product(g: Builder, x: Value, name: str) -> None:
    columns = (width(g, x),) if name.endswith("mm") else ()
    other = _matrix(g, (*x.shape[:-2], x.shape[-1], *columns), x, x.shape[-1])
    if "add" not in name:
        g.call(name, x, other)
        return
    addend = g.tensor(draw_broadcastable(g.draw, (*x.shape[:-1], *columns)), x.dtype, const=0.6)
    scales = {scale: factor(g, x) for scale in ("beta", "alpha") if g.sets(scale)}
    if not addend.span.finite and g.draw.chance(0.5):
        scales["beta"] = g.draw.choice((0, 0.0))  # torch then ignores the addend, NaN included
    if scales.get("alpha") == 0 and not (x.span.finite and other.span.finite):
        del scales["alpha"]  # whether the product is then computed is left open
    g.call(name, addend, x, other, **scales)


@op("outer", 0.3, domain=FACTORS, min_rank=1, max_rank=1, max_elements=256)
def outer(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, _matrix(g, (width(g, x),), x, 1))


@op("linear", domain=FACTORS, min_rank=1, empty=True)
def linear(g: Builder, x: Value, name: str) -> None:
    features, inner = width(g, x), x.shape[-1]
    bias = g.weight((features,), x) if g.sets("bias") or g.draw.chance(0.3) else None
    g.call(name, x, g.weight((features, inner), x, inner), bias=bias)


@op("einsum", 0.8, domain=FACTORS, min_rank=1, max_rank=4, max_elements=512)
def einsum(g: Builder, x: Value, name: str) -> None:
    left = "abcd"[: x.rank]
    sides = {**dict(zip(left, x.shape, strict=True)), "z": draw_side(g.draw)}
    right = g.draw.shuffled([*g.draw.shuffled(left)[: g.draw.integer(1, 3)], "z"])
    kept = [k for k in sides if not g.draw.chance(0.6 if k in left and k in right else 0.1)]
    terms = [left, "".join(right), g.draw.choice(left) + "z"][: g.draw.choice((2, 2, 2, 2, 1, 3))]
    others = [_matrix(g, tuple(sides[letter] for letter in term), x, 4) for term in terms[1:]]
    if x.rank > 1 and x.shape[-1] == x.shape[-2] and g.draw.chance(0.3):  # a diagonal
        terms = [term.replace(left[-1], left[-2]) for term in terms]
    equation = ",".join(terms)
    if not g.draw.chance(0.1):  # else the result has each letter that comes once
        equation += "->" + "".join(g.draw.shuffled([k for k in kept if k in equation]))
    is_batch = "a" in equation.partition(">")[2] and all(term.count("a") < 2 for term in terms)
    if is_batch and g.draw.chance(0.3):
        equation = equation.replace("a", "...")  # as models spell a batch of any rank
    g.call(name, equation, [x, *others])


@op("cdist", 0.2, dtypes=FULL_FLOATS, domain=_LOGITS, min_rank=2, max_rank=4, max_elements=512)
def cdist(g: Builder, x: Value, name: str) -> None:
    shape = (*draw_broadcastable(g.draw, x.shape[:-2]), width(g, x), x.shape[-1])
    options = some(g, p=(1.0, 3.0, math.inf, 0.5), compute_mode=(1, 2))
    g.call(name, x, g.tensor(shape, x.dtype, _LOGITS), **options)


@op("cosine_similarity", 0.2, domain=_LOGITS, min_rank=1, edges=("tiny",))
def cosine_similarity(g: Builder, x: Value, name: str) -> None:
    other = g.tensor(resized(x.shape, 0, 1) if g.draw.chance(0.3) else x.shape, x.dtype, _LOGITS)
    eps = 1e-3 if x.dtype == "float16" else maybe(g, "eps", EPSILONS)  # 1e-8 would round to zero
    g.call(name, x, other, dim=axis(g, x), eps=eps)


@op("_weight_norm", flavour="uncommon", dtypes=FULL_FLOATS, domain=NONZERO, min_rank=2)
def weight_norm(g: Builder, x: Value, name: str) -> None:
    dim = g.draw.integer(-1, x.rank - 1) if g.sets("dim") else 0  # -1: one norm of it all
    gains = resized([1] * x.rank, dim, x.shape[dim]) if dim >= 0 else ()
    g.call(name, x, g.weight(gains, x), dim=dim)


@op("scaled_dot_product_attention", domain=_LOGITS, min_rank=2, max_rank=5, max_elements=1200)
def attention(g: Builder, x: Value, name: str) -> None:
    *batch, queries, depth = x.shape
    keys = queries if queries < 70 and not g.draw.chance(0.5) else width(g, x)
    options = some(g, scale=(0.5, 1.0, 0.125, 2.0, -0.5))
    if x.rank == 4 and batch[1] > 1 and g.sets("enable_gqa") and g.draw.chance(0.5):
        batch[1], options["enable_gqa"] = draw_divisor(g.draw, batch[1]), True
    elif g.draw.chance(0.15):  # one set of keys for several sets of queries
        batch = list(draw_broadcastable(g.draw, tuple(batch)))
    key = g.tensor((*batch, keys, depth), x.dtype, _LOGITS, const=0.1, scale=0.7)
    value_depth = draw_side(g.draw) if g.draw.chance(0.25) else depth
    value = g.tensor((*batch, keys, value_depth), x.dtype, FACTORS._replace(finite=True), const=0.1)
    if g.sets("attn_mask"):
        options["attn_mask"] = _attention_mask(g, x, (*x.shape[:-1], keys))
    elif options.get("scale", 1) > 0 and g.sets("is_causal"):  # torch masks before it scales
        options["is_causal"] = True
    g.call(name, x, key, value, **options)


def _attention_mask(g: Builder, x: Value, scores: Shape) -> Value:
    """Boolean or additive. Each query keeps a key, since back ends differ on a row with none."""
    shape = draw_broadcastable(g.draw, scores)
    shape = (1,) * (2 - len(shape)) + shape
    kind = g.draw.choice(("bias", "bool", "infinite"))
    if kind == "bias":
        return g.tensor(shape, x.dtype, _LOGITS)

    def fill(seed: int) -> Numbers:
        scores = values.noise(seed, math.prod(shape)).reshape(-1, shape[-1])
        keep = ((scores > -0.3) | (scores == scores.max(1, keepdims=True))).ravel()
        return keep if kind == "bool" else values.as_dtype(np.where(keep, 0, -np.inf), x.dtype)

    return g.filled(shape, "bool" if kind == "bool" else x.dtype, fill)


def _affine(g: Builder, x: Value, shape: Shape, *names: str) -> dict[str, Value | None]:
    usual = g.draw.chance(0.4)
    return {name: g.weight(shape, x) if usual or g.sets(name) else None for name in names}


@op("layer_norm", domain=within(1e6), min_rank=1, edges=SPREADS)
@op("rms_norm", 1.5, domain=within(1e6), min_rank=1, edges=SPREADS)
def layer_norm(g: Builder, x: Value, name: str) -> None:
    shape = x.shape[-g.draw.integer(1, x.rank) :] if g.draw.chance(0.35) else x.shape[-1:]
    eps = maybe(g, "eps", EPSILONS)
    if name == "layer_norm":
        g.call(name, x, shape, **_affine(g, x, shape, "weight", "bias"), eps=eps)
    else:  # its default is the dtype's epsilon, which float64 would change
        g.call(name, x, shape, **_affine(g, x, shape, "weight"), eps=eps or 1e-5)


@op("group_norm", domain=within(1e6), min_rank=2, edges=SPREADS)
def group_norm(g: Builder, x: Value, name: str) -> None:
    groups = draw_divisor(g.draw, x.shape[1])
    if x.size == x.shape[0] * groups:
        raise UnfitError
    affine = _affine(g, x, x.shape[1:2], "weight", "bias")
    g.call(name, x, groups, **affine, eps=maybe(g, "eps", EPSILONS))


@op("batch_norm", domain=within(1e6), min_rank=2, max_rank=5)
@op("instance_norm", 0.7, domain=within(1e6), min_rank=3, max_rank=5, spatial=1, edges=SPREADS)
def batch_norm(g: Builder, x: Value, name: str) -> None:
    channels = x.shape[1:2]
    weight, bias = _affine(g, x, channels, "weight", "bias").values()
    mean = variance = None
    per_statistic = x.size // x.shape[1] if name == "batch_norm" else math.prod(x.shape[2:])
    if per_statistic == 1 or g.draw.chance(0.85 if name == "batch_norm" else 0.2):
        mean = g.leaf(channels, x.dtype, within(1e3), const=0.95)
        variance = g.leaf(channels, x.dtype, Domain(1e-3, 1e3, finite=True), const=0.95)
    eps = maybe(g, "eps", EPSILONS) or 1e-5
    g.call(name, x, weight, bias, mean, variance, mean is None, 0.1, eps, False)
