"""Attention, and the reshapes around it."""

import math

import torch

from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import commuted, cube, near_miss, then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.shapes import draw_broadcastable, draw_side
from parityfuzz.strategies.values import Domain

_LOGITS = Domain(-12, 12, finite=True)
_SDPA = "scaled_dot_product_attention"


def _scaled(g: Builder, x: Value, depth: int, miss: str) -> Value:
    if miss == "scale_tensor":
        return commuted(g, "mul", x, g.weight(draw_broadcastable(g.draw, x.shape), x))
    root = g.draw.choice((2.0, 1, -2.0, 8)) if miss == "scale" else math.sqrt(depth)
    if g.draw.chance(0.5):
        return g.call("div.Tensor", x, root)
    return g.call("mul.Tensor", x, 1 / root)


def _masked(g: Builder, scores: Value) -> Value:
    if g.room > 5 and g.draw.chance(0.5):  # causal, made in the graph
        future = g.call("triu", g.call("ones", scores.shape[-2:], dtype=torch.bool), diagonal=1)
        return g.call("masked_fill.Scalar", scores, future, g.draw.choice((-math.inf, -1e4)))
    bias = g.tensor(draw_broadcastable(g.draw, scores.shape), scores.dtype, _LOGITS)
    return commuted(g, "add", scores, bias)


@pattern("written attention", 2, nodes=5, domain=_LOGITS, min_rank=3, max_rank=4, max_elements=300)
def written_attention(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "key_order key_order axis scale scale_tensor mask_first swap heads weights")
    if miss in ("key_order", "swap", "heads") or (
        x.rank == 3 and g.max_rank > 3 and g.draw.chance(0.5)
    ):
        shape = (g.draw.integer(2, 4),) * min(4, g.max_rank)
        x = (
            cube(g, x, _LOGITS)
            if x.rank == len(shape)
            else g.leaf(shape, x.dtype, _LOGITS, const=0)
        )
    shape = x.shape if miss else (*x.shape[:-2], draw_side(g.draw), x.shape[-1])
    query, key, value = x, *(g.tensor(shape, x.dtype, _LOGITS, const=0.05) for _ in range(2))
    if miss == "heads":
        order = g.draw.choice(([0, 2, 1, 3], g.draw.shuffled(range(4))))
        query, key, value = (_permuted(g, part, order) for part in (query, key, value))
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    if miss == "key_order":
        key = g.call("permute", key, g.draw.shuffled(range(x.rank)))
    else:
        key = (
            g.call("permute", key, order)
            if g.draw.chance(0.4)
            else g.call("transpose.int", key, -2, -1)
        )
    early = g.draw.chance(0.2)
    query = _scaled(g, query, x.shape[-1], miss) if early else query
    scores = g.call("matmul", query, key)
    scores = _masked(g, scores) if miss == "mask_first" else scores
    scores = scores if early else _scaled(g, scores, x.shape[-1], miss)
    scores = _masked(g, scores) if g.room > 2 and not miss and g.draw.chance(0.5) else scores
    weights = g.call("softmax.int", scores, g.draw.integer(0, x.rank - 2) if miss == "axis" else -1)
    weights = then(g, weights, "dropout mul relu to", miss == "weights")
    if weights.dtype != value.dtype:
        weights = g.call("to.dtype", weights, value.rounds[0].dtype)
    g.call("matmul", *((value, weights) if miss == "swap" else (weights, value)))


def _permuted(g: Builder, x: Value, order: list[int]) -> Value:
    return g.call("permute", x, [dim for dim in order if dim < x.rank])


@pattern(
    "fused qkv",
    8,
    nodes=5,
    flavour="high_rank",
    domain=_LOGITS,
    min_rank=3,
    max_rank=3,
    max_elements=100,
)
def fused_qkv(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "order order pieces")
    heads, depth = g.draw.integer(1, 3), g.draw.integer(2, 4)
    packed = g.call("linear", x, g.weight((3 * heads * depth, x.shape[-1]), x, x.shape[-1]))
    packed = g.call("reshape", packed, (*x.shape[:2], 3, heads, depth))
    order = [2, *g.draw.shuffled((0, 3, 1, 4))] if miss == "order" else [2, 0, 3, 1, 4]
    packed = g.call("permute", packed, order)
    if g.draw.chance(0.4):
        pieces = [g.call("select.int", packed, 0, index) for index in range(3)]
    else:
        pieces = g.call_all("unbind.int", packed)
    _attend(g, g.draw.shuffled(pieces) if miss == "pieces" else pieces, x)


@pattern("split heads", 0.7, nodes=4, domain=_LOGITS, min_rank=3, max_rank=3, max_elements=100)
def split_heads(g: Builder, x: Value, name: str) -> None:
    heads, depth = g.draw.integer(2, 3), g.draw.integer(2, 4)
    wide = g.call("linear", x, g.weight((heads * depth, x.shape[-1]), x, x.shape[-1]))
    query = g.call("view", wide, (*x.shape[:2], heads, depth))
    query = g.call("transpose.int", query, *((1, 3) if g.draw.chance(0.2) else (1, 2)))
    _attend(g, [query, *(g.tensor(query.shape, x.dtype, _LOGITS, const=0.1) for _ in "kv")], x)


def _attend(g: Builder, pieces: list[Value], x: Value) -> None:
    if not all(piece.lies_in(Domain(-40, 40, finite=True)) for piece in pieces):
        raise UnfitError
    result = g.call(_SDPA, *pieces, is_causal=g.draw.chance(0.3))
    if not g.draw.chance(0.2):
        result = g.call("transpose.int", result, 1, 2)
    g.call("reshape", result, (*x.shape[:2], -1))


@pattern("rotary embedding", 0.4, nodes=7, domain=_LOGITS, min_rank=2, max_rank=4)
def rotary(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "sign order cut stride")
    if x.shape[-1] % 2:
        x = g.leaf((*x.shape[:-1], x.shape[-1] + 1), x.dtype, _LOGITS, const=0)
    side = x.shape[-1]
    cut = 1 if miss == "cut" else side // 2
    bounds = ((0, side, 2), (1, side, 2)) if miss == "stride" else ((0, cut, 1), (cut, side, 1))
    first, second = (g.call("slice.Tensor", x, -1, *bound) for bound in bounds)
    halves = [second, g.call("neg", first)] if miss == "sign" else [g.call("neg", second), first]
    turned = g.call("cat", halves[::-1] if miss == "order" else halves, dim=-1)
    cosines, sines = (g.weight(x.shape[-2:], x) for _ in range(2))
    commuted(g, "add", commuted(g, "mul", x, cosines), commuted(g, "mul", turned, sines))
