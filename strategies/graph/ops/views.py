"""Ops that give one tensor another shape or order."""

import math

import numpy as np

from parityfuzz.strategies.graph.attributes import axes, axis, maybe, resized, spelled
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import mover
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.shapes import draw_divisor, draw_factors, draw_side

_END = 2**63 - 1  # how torch.export spells an open end


def _with_wildcard(g: Builder, shape: tuple[int, ...]) -> tuple[int, ...]:
    if shape and 0 not in shape and g.draw.chance(0.35):
        return resized(shape, g.draw.integer(0, len(shape) - 1), -1)
    return shape


def _split_axis(g: Builder, x: Value) -> tuple[int, ...]:
    """The shape with one axis made two, which is a view in every layout."""
    dim = g.draw.integer(0, x.rank - 1)
    return (*x.shape[:dim], *draw_factors(g.draw, x.shape[dim], 2), *x.shape[dim + 1 :])


@mover("reshape")
@mover("view")
def reshape(g: Builder, x: Value, name: str) -> None:
    if x.rank and ((name == "view" and not x.row_major) or g.draw.chance(0.2)):
        shape = _split_axis(g, x) if x.size else x.shape
    else:
        rank = g.draw.integer(0 if x.size == 1 else 1, g.max_rank)
        shape = draw_factors(g.draw, x.size, rank) if rank else ()
    g.call(name, x, _with_wildcard(g, shape)).row_major = x.row_major


@mover("reshape_as view_as", 0.2, min_rank=1, empty=False)
def reshape_as(g: Builder, x: Value, name: str) -> None:
    if name == "view_as" and not x.row_major:
        shape = _split_axis(g, x)
    else:
        shape = draw_factors(g.draw, x.size, g.draw.integer(1, g.max_rank))
    g.call(name, x, g.tensor(shape, x.dtype)).row_major = x.row_major


@mover("flatten")
def flatten(g: Builder, x: Value, name: str) -> None:
    rank = max(x.rank, 1)
    start = g.draw.integer(0, rank - 1) if g.sets("start_dim") else 0
    end = spelled(g, g.draw.integer(start, rank - 1), rank) if g.sets("end_dim") else None
    g.call("flatten.using_ints", x, start_dim=spelled(g, start, rank), end_dim=end)


@mover("unflatten", 0.6, min_rank=1, empty=False)
def unflatten(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    sizes = draw_factors(g.draw, x.shape[dim], g.draw.choice((2, 2, 3, 1)))
    g.call("unflatten.int", x, dim, _with_wildcard(g, sizes))


@mover("unsqueeze")
def unsqueeze(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, spelled(g, g.draw.integer(0, x.rank), x.rank + 1))


@mover("squeeze", 1.5)
def squeeze(g: Builder, x: Value, name: str) -> None:
    ones = [spelled(g, dim, x.rank) for dim, side in enumerate(x.shape) if side == 1]
    overload = g.draw.choice(("dim", "dim", "dims", "default"))
    if overload == "default":
        g.call(name, x)
    elif overload == "dims":
        g.call("squeeze.dims", x, ones if ones and g.draw.chance(0.5) else axes(g, x))
    else:  # torch leaves a longer axis alone
        g.call("squeeze.dim", x, g.draw.choice(ones) if ones and g.draw.chance(0.8) else axis(g, x))


@mover("permute", 4, min_rank=2)
def permute(g: Builder, x: Value, name: str) -> None:
    order = g.draw.shuffled(range(x.rank))
    g.call(name, x, [spelled(g, dim, x.rank) for dim in order] if g.draw.chance(0.25) else order)


@mover("transpose", min_rank=2)
def transpose(g: Builder, x: Value, name: str) -> None:
    g.call("transpose.int", x, *([axis(g, x)] * 2 if g.draw.chance(0.05) else axes(g, x, 2)))


@mover("t", 0.7, max_rank=2)
@mover("numpy_T", 0.3, min_rank=2, max_rank=2)
@mover("mT", 0.2, min_rank=2)
def t(g: Builder, x: Value, name: str) -> None:
    g.call(name, x)


@mover("movedim", 0.4, min_rank=2)
def movedim(g: Builder, x: Value, name: str) -> None:
    if g.draw.chance(0.4):
        g.call("movedim.intlist", x, axes(g, x, 2), axes(g, x, 2))
    else:
        g.call("movedim.int", x, axis(g, x), axis(g, x))


@mover("expand", max_elements=512)
@mover("expand_as broadcast_to", 0.4, max_elements=512)
def expand(g: Builder, x: Value, name: str) -> None:
    grown = [g.draw.integer(2, 4) if n == 1 and not g.draw.chance(0.2) else n for n in x.shape]
    new = [draw_side(g.draw, 3)] if x.rank < g.max_rank and g.draw.chance(0.6) else []
    if name == "expand_as":
        g.call(name, x, g.tensor(new + grown, x.dtype))
    else:
        kept = [
            -1 if a == b and g.draw.chance(0.3) else a for a, b in zip(grown, x.shape, strict=True)
        ]
        g.call(name, x, new + kept)


def slice_bounds(g: Builder, side: int) -> dict[str, int | None]:
    """Bounds that keep an element, unless the graph has empty tensors. Some lie past the ends."""
    start = 0
    if side > 1 and g.draw.chance(0.65):
        start = g.draw.integer(1, side // 2 if g.draw.chance(0.7) else side - 1)
    end = g.draw.integer(min(start + 1, side), side) if g.draw.chance(0.6) else side
    if "empty" in g.flavours and g.draw.chance(0.2):
        end = g.draw.integer(0, start)
    return {
        "start": spelled(g, start, side) if start else g.draw.choice((0, 0, None, -side - 2)),
        "end": spelled(g, end, side) if end < side else g.draw.choice((_END, side, None, side + 3)),
        "step": maybe(g, "step", (2, 3, 1, 2)),
    }


@mover("slice", 5, min_rank=1)
def slice_(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    g.call("slice.Tensor", x, dim=dim, **slice_bounds(g, x.shape[dim]))


@mover("narrow", 0.7, min_rank=1, empty=False)
@mover("narrow_copy", 0.4, min_rank=1, empty=False)
def narrow(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    side = x.shape[dim]
    start = g.draw.integer(0, side - 1)
    length = g.draw.integer(0 if "empty" in g.flavours else 1, side - start)
    g.call(name, x, dim, spelled(g, start, side), length)


@mover("select", min_rank=1, empty=False)
def select(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    g.call("select.int", x, dim, spelled(g, g.draw.integer(0, x.shape[dim] - 1), x.shape[dim]))


def diagonal_arguments(g: Builder, x: Value) -> dict[str, int]:
    dim1, dim2 = axes(g, x, 2) if g.sets("dim1") else (0, 1)
    offset = g.draw.integer(1 - x.shape[dim1], x.shape[dim2] - 1) if g.sets("offset") else 0
    return {"offset": offset, "dim1": dim1, "dim2": dim2}


@mover("diagonal", 0.6, min_rank=2, empty=False)
def diagonal(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, **diagonal_arguments(g, x))


@mover("diag_embed", 0.25, min_rank=1, max_elements=64, empty=False)
def diag_embed(g: Builder, x: Value, name: str) -> None:
    dim1, dim2 = g.draw.shuffled(range(x.rank + 1))[:2] if g.sets("dim1") else (-2, -1)
    g.call(name, x, offset=maybe(g, "offset", (1, -1, 2)), dim1=dim1, dim2=dim2)


@mover("meshgrid", 0.3, min_rank=1, max_rank=1, max_elements=32, empty=False)
def meshgrid(g: Builder, x: Value, name: str) -> None:
    others = [g.tensor((draw_side(g.draw),), x.dtype) for _ in range(g.draw.choice((1, 1, 2)))]
    axes = g.draw.shuffled([x, *others])
    g.call("meshgrid.indexing", axes, indexing=g.draw.choice(("ij", "xy")))


@mover("tril triu", 0.7, min_rank=2)
def triangle(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, diagonal=maybe(g, "diagonal", (1, -1, 2, -2, 9)))


@mover("unfold", 0.4, min_rank=1, max_elements=512, empty=False)
def unfold(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    g.call(name, x, dim, g.draw.integer(1, min(x.shape[dim], 4)), g.draw.integer(1, 3))


@mover("flip", 0.8, min_rank=1)
def flip(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, axes(g, x))


@mover("roll", 0.7, min_rank=1)
def roll(g: Builder, x: Value, name: str) -> None:
    dims = axes(g, x) if g.sets("dims") or g.draw.chance(0.5) else None
    g.call(name, x, [g.draw.choice((1, -1, 2, -3, 0, 11)) for _ in dims or [0]], dims=dims)


@mover("rot90", 0.2, min_rank=2)
def rot90(g: Builder, x: Value, name: str) -> None:
    dims = axes(g, x, 2) if g.sets("dims") else None
    g.call(name, x, k=maybe(g, "k", (2, 3, -1, 0, 5)), dims=dims)


@mover("repeat", max_elements=256)
@mover("tile", 0.4, max_elements=256)
def repeat(g: Builder, x: Value, name: str) -> None:
    fewest = x.rank if name == "repeat" else 1
    count = max(1, g.draw.integer(min(fewest, x.rank + 1), x.rank + 1))
    g.call(name, x, [g.draw.choice((1, 2, 1, 3)) for _ in range(count)])


@mover("repeat_interleave", 0.6, min_rank=1, max_elements=512)
def repeat_interleave(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x) if g.sets("dim") or g.draw.chance(0.6) else None
    side, times = x.size if dim is None else x.shape[dim], g.draw.choice((2, 3, 1))
    if not 0 < side <= 16 or not g.draw.chance(0.3):
        g.call("repeat_interleave.self_int", x, times, dim=dim)
        return
    # Each element has a count of its own. With their total given, the result's shape is fixed.
    counts = np.array([g.draw.integer(0, 3) for _ in range(side - 1)] + [times], np.int64)
    repeats = g.filled((side,), "int64", lambda seed: np.roll(counts, seed))
    g.call("repeat_interleave.self_Tensor", x, repeats, dim=dim, output_size=int(counts.sum()))


@mover("pixel_shuffle pixel_unshuffle", 0.5, min_rank=3, max_rank=4, max_elements=256, empty=False)
def pixel_shuffle(g: Builder, x: Value, name: str) -> None:
    *batch, channels, height, width = x.shape
    size = g.draw.choice((2, 2, 3, 1))
    if name == "pixel_shuffle":
        shape = (*batch, math.ceil(channels / size**2) * size**2, height, width)
    else:
        shape = (*batch, channels, math.ceil(height / size) * size, math.ceil(width / size) * size)
    g.call(name, x if shape == x.shape else g.leaf(shape, x.dtype, const=0), size)


@mover("channel_shuffle", 0.3, min_rank=3, empty=False)
def channel_shuffle(g: Builder, x: Value, name: str) -> None:
    if x.shape[1] < 4 and x.size < 200:  # too few channels to change places
        x = g.leaf(resized(x.shape, 1, g.draw.choice((4, 6))), x.dtype, const=0)
    g.call(name, x, draw_divisor(g.draw, x.shape[1]))
