"""Gathers and scatters. Indices are in range in every round, and a plain store has no repeats."""

import math

import numpy as np

from parityfuzz.ops.dtypes import FLOATS, FULL_FLOATS, INTEGERS, NUMBERS
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.attributes import (
    axis,
    factor,
    maybe,
    resized,
    scalar,
    some,
    spelled,
)
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.ops.binary import mask_for
from parityfuzz.strategies.graph.ops.views import diagonal_arguments, slice_bounds
from parityfuzz.strategies.graph.recipe import mover, op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import ANYWHERE, STEPS, Value
from parityfuzz.strategies.shapes import Shape, draw_broadcastable, draw_side
from parityfuzz.strategies.values import Domain, Numbers, within

_SUMMABLE = (*FLOATS, "int64", "int32")
_TABLE = Domain(-1e4, 1e4, finite=True)


def indices(
    g: Builder, shape: Shape, side: int, *, negative: bool = False, narrow: bool = False
) -> Value:
    """Indices into an axis of length `side`. The flags say what the op accepts."""
    low = -side if negative and g.draw.chance(0.5) else 0
    dtype = "int32" if narrow and g.draw.chance(0.25) else "int64"

    def fill(seed: int) -> Numbers:
        scattered = (values.noise(seed, math.prod(shape)) * 1e7).astype(np.int64)
        return values.as_dtype(low + scattered % (side - low), dtype)

    return g.filled(shape, dtype, fill)


def distinct_indices(g: Builder, shape: Shape, dim: int, side: int) -> Value:
    """Indices into an axis of length `side`, of which none repeats along `dim`."""
    whole = resized(shape, dim, side)

    def fill(seed: int) -> Numbers:
        order = values.noise(seed, math.prod(whole)).reshape(whole).argsort(dim)
        return order.take(range(shape[dim]), dim).astype(np.int64).ravel()

    return g.filled(shape, "int64", fill)


def _small_shape(g: Builder, most: int = 2) -> Shape:
    return tuple(draw_side(g.draw, 4) for _ in range(g.draw.choice((1, 1, 2, 0)) % (most + 1)))


def _part_of(g: Builder, x: Value, dim: int, side: int) -> Shape:
    """An index's shape for gather or scatter, which may be shorter than `x` on any axis."""
    shorter = g.draw.chance(0.3)
    return resized([g.draw.integer(1, n) if shorter else n for n in x.shape], dim, side)


@mover("index_select", 1.2, min_rank=1, empty=False)
def index_select(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    count = 0 if "empty" in g.flavours and g.draw.chance(0.3) else draw_side(g.draw)
    g.call(name, x, dim, indices(g, (count,), x.shape[dim], narrow=True))


@mover("gather", 1.2, min_rank=1, empty=False)
@mover("take_along_dim", 0.25, min_rank=1, empty=False)
def gather(g: Builder, x: Value, name: str) -> None:
    dim, count = axis(g, x), draw_side(g.draw)
    shape = _part_of(g, x, dim, count) if name == "gather" else resized(x.shape, dim, count)
    g.call(
        name,
        x,
        dim=dim,
        **{"index" if name == "gather" else "indices": indices(g, shape, x.shape[dim])},
    )


@mover("take", 0.2, min_rank=1, empty=False)
def take(g: Builder, x: Value, name: str) -> None:
    g.call(name, x, indices(g, _small_shape(g), x.size, negative=True))


@op("embedding", min_rank=2, max_rank=2, domain=ANYWHERE)
def embedding(g: Builder, x: Value, name: str) -> None:
    table = g.weight(x.shape, x) if g.draw.chance(0.5) else x
    rows = indices(g, _small_shape(g), x.shape[0], narrow=True)
    g.call(
        name, table, rows, **some(g, padding_idx=(0, x.shape[0] - 1))
    )  # it affects only training


@mover("index", min_rank=1, empty=False)
def index(g: Builder, x: Value, name: str) -> None:
    """Index tensors that are not neighbours move their axes to the front."""
    dims = g.draw.shuffled(range(x.rank))[: g.draw.choice((1, 1, 2, 2, 3))]
    shape = _small_shape(g) or (1,)
    keys: list[Value | None] = [None] * (max(dims) + 1)
    for dim in dims:
        own = shape if dim == dims[0] else draw_broadcastable(g.draw, shape) or (1,)
        keys[dim] = indices(g, own, x.shape[dim], negative=True, narrow=True)
    g.call("index.Tensor", x, keys)


def put_arguments(g: Builder, x: Value) -> tuple[list[Value | None], Value, bool]:
    accumulate = x.dtype in _SUMMABLE and x.magnitude < 1e8 and g.sets("accumulate")
    if g.draw.chance(0.25):  # `x[mask] = y`, where y is the same for each place
        mask = g.leaf(x.shape[: g.draw.integer(1, x.rank)], "bool")
        keys, shape = list[Value | None]([mask]), x.shape[mask.rank :]
    elif x.rank > 1 and g.draw.chance(0.1):  # the masks of two axes, which pair their places
        count = g.draw.integer(1, min(x.shape[:2]))
        keys, shape = [_mask_of(g, side, count) for side in x.shape[:2]], x.shape[2:]
    else:
        keys = _places(g, x, may_repeat=accumulate)
        shape = tuple(x.rounds[0][tuple(k.rounds[0] if k else slice(None) for k in keys)].shape)
    return keys, g.leaf(draw_broadcastable(g.draw, shape), x.dtype, within(1e8)), accumulate


def _mask_of(g: Builder, side: int, count: int) -> Value:
    return g.filled((side,), "bool", lambda seed: values.noise(seed, side).argsort() < count)


def _places(g: Builder, x: Value, *, may_repeat: bool) -> list[Value | None]:
    """Indices for one axis or several. Places are distinct as soon as those of one axis are."""
    first, *others = g.draw.shuffled(range(x.rank))[: g.draw.choice((1, 1, 2, 2, 3))]
    count = 1 if g.draw.chance(0.2) else g.draw.integer(1, min(x.shape[first], 6))
    shape = (count, 1) if g.draw.chance(0.2) else (count,)
    keys: list[Value | None] = [None] * (max([first, *others]) + 1)
    if may_repeat:
        keys[first] = indices(g, shape, x.shape[first], negative=True)
    else:
        keys[first] = distinct_indices(g, shape, 0, x.shape[first])
    for dim in others:
        keys[dim] = indices(g, g.draw.choice((shape, shape, (1,))), x.shape[dim], negative=True)
    return keys


@mover("index_put", 0.8, min_rank=1, empty=False)
def index_put(g: Builder, x: Value, name: str) -> None:
    keys, source, accumulate = put_arguments(g, x)
    g.call(name, x, keys, source, accumulate=accumulate)


@mover("scatter", min_rank=1, empty=False)
def scatter(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    shape = _part_of(g, x, dim, g.draw.integer(1, x.shape[dim]))
    where = distinct_indices(g, shape, dim, x.shape[dim])
    if g.draw.chance(0.3):
        g.call("scatter.value", x, dim, where, scalar(g, x))
    else:  # the source may be larger than the index
        source = g.tensor(x.shape if g.draw.chance(0.3) else shape, x.dtype, ANYWHERE)
        g.call("scatter.src", x, dim, where, source)


@op("scatter_add scatter_reduce", 0.6, dtypes=_SUMMABLE, domain=within(1e6), min_rank=1)
def scatter_reduce(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    shape = _part_of(g, x, dim, draw_side(g.draw))
    where = indices(g, shape, x.shape[dim])
    source = g.tensor(
        x.shape if shape[dim] <= x.shape[dim] and g.draw.chance(0.2) else shape, x.dtype, within(6)
    )
    if name == "scatter_add":
        g.call(name, x, dim, where, source)
    else:
        how = g.draw.choice(("sum", "amax", "amin", "mean", "prod" if x.magnitude < 9 else "sum"))
        g.call("scatter_reduce.two", x, dim, where, source, how, **some(g, include_self=(False,)))


@op("index_add", 0.4, dtypes=_SUMMABLE, min_rank=1)
def index_add(g: Builder, x: Value, name: str) -> None:
    dim, count = axis(g, x), draw_side(g.draw)
    where = indices(g, (count,), x.shape[dim], narrow=True)
    source = g.tensor(resized(x.shape, dim, count), x.dtype, within(1e6))
    g.call(name, x, dim, where, source, alpha=factor(g, x) if g.sets("alpha") else None)


@mover("index_copy index_fill", 0.3, min_rank=1, empty=False)
def index_store(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    count = g.draw.integer(1, min(x.shape[dim], 6))
    where = distinct_indices(g, (count,), 0, x.shape[dim])
    if name == "index_fill":
        g.call("index_fill.int_Scalar", x, dim, where, scalar(g, x))
    else:
        g.call(name, x, dim, where, g.tensor(resized(x.shape, dim, count), x.dtype, ANYWHERE))


@mover("select_scatter", 0.5, min_rank=1, empty=False)
def select_scatter(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    position = g.draw.integer(0, x.shape[dim] - 1)
    source = g.tensor(x.rounds[0].select(dim, 0).shape, x.dtype, ANYWHERE)
    g.call(name, x, source, dim, spelled(g, position, x.shape[dim]))


@mover("slice_scatter", 0.6, min_rank=1, empty=False)
def slice_scatter(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    bounds = slice_bounds(g, x.shape[dim])
    count = len(range(x.shape[dim])[slice(*bounds.values())])
    g.call(name, x, g.tensor(resized(x.shape, dim, count), x.dtype, ANYWHERE), dim=dim, **bounds)


@mover("diagonal_scatter", 0.2, min_rank=2, empty=False)
def diagonal_scatter(g: Builder, x: Value, name: str) -> None:
    where = diagonal_arguments(g, x)
    g.call(name, x, g.tensor(x.rounds[0].diagonal(**where).shape, x.dtype, ANYWHERE), **where)


@mover("masked_scatter", 0.6, min_rank=1, empty=False, max_elements=1024)
def masked_scatter(g: Builder, x: Value, name: str) -> None:
    """The source may hold more than the mask takes."""
    shape = x.shape if g.draw.chance(0.5) else (x.size + g.draw.integer(0, 2),)
    g.call(name, x, mask_for(g, x), g.tensor(shape, x.dtype, ANYWHERE))


@op("embedding_bag", 0.2, dtypes=FULL_FLOATS, domain=_TABLE, min_rank=2, max_rank=2)
def embedding_bag(g: Builder, x: Value, name: str) -> None:
    count, mode = g.draw.integer(2, 9), maybe(g, "mode", (1, 2)) or 0  # sum, mean or max
    bags, has_last = g.draw.integer(1, 3), g.sets("include_last_offset")

    def fill(seed: int) -> Numbers:
        starts = np.sort(abs(values.noise(seed, bags - 1) * 1e7).astype(np.int64) % count)
        return np.array([0, *starts, *[count] * has_last], np.int64)

    rows, offsets = indices(g, (count,), x.shape[0]), g.filled((bags + has_last,), "int64", fill)
    weighted = not mode and g.sets("per_sample_weights")
    weights = g.tensor((count,), x.dtype, _TABLE) if weighted else None
    padding = maybe(g, "padding_idx", (0, x.shape[0] - 1))
    arguments = x, rows, offsets, False, mode, False, weights, has_last, padding
    for scratch in g.call_all("embedding_bag.padding_idx", *arguments)[1:]:
        g.withhold(scratch)


@op("histc", 0.25, dtypes=FULL_FLOATS, domain=Domain(-1e3, 1e3, finite=True), edges=STEPS)
def histc(g: Builder, x: Value, name: str) -> None:
    bins = g.draw.choice((4, 3, 8, 1, 7))
    low, high = g.draw.choice(((0, bins - 1), (-2, 2), (0, 0), (-1.5, 4.25), (-10, 10)))
    g.call(name, x, bins=bins, min=low, max=high)


@op("isin", 0.2, flavour="exact", dtypes=INTEGERS, domain=ANYWHERE)
def isin(g: Builder, x: Value, name: str) -> None:
    """Kernels sort where there are many to look among, and else compare each pair."""
    count, options = draw_side(g.draw, g.draw.choice((12, 60))), some(g, invert=(True,))
    if x.size <= 64 and g.sets("assume_unique"):
        x, among = (distinct_indices(g, (size,), 0, 80) for size in (x.size, count))
        options["assume_unique"] = True
    else:
        among = g.tensor((count,), x.dtype, within(9))
    overload = g.draw.weighted(("Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"), (6, 1, 1))
    first, second = (kind == "Tensor" for kind in overload.split("_"))
    number = scalar(g, x)
    g.call(f"isin.{overload}", x if first else number, among if second else number, **options)


@op("one_hot", 0.3, flavour="exact", dtypes=("int64",), domain=Domain(0, 7), max_elements=128)
def one_hot(g: Builder, x: Value, name: str) -> None:
    if not x.certain:
        raise UnfitError
    g.call(name, x, num_classes=int(x.span.high) + g.draw.integer(1, 3))


@op("bucketize searchsorted", 0.3, flavour="exact", dtypes=NUMBERS, domain=Domain(finite=True))
def bucketize(g: Builder, x: Value, name: str) -> None:
    has_rows = name == "searchsorted" and x.size < 200 and g.draw.chance(0.5)
    shape = (*x.shape[:-1] * has_rows, draw_side(g.draw))

    def fill(seed: int) -> Numbers:
        numbers = values.make_values("halves", seed, math.prod(shape), x.dtype, within(100))
        return np.sort(numbers.reshape(shape)).ravel()

    edges = g.filled(shape, x.dtype, fill)
    options = some(g, right=(True,), out_int32=(True,))
    if name == "searchsorted" and "right" not in options:
        options |= some(g, side=("right", "left"))
    g.call(f"{name}.Tensor", *((x, edges) if name == "bucketize" else (edges, x)), **options)
