"""Short runs that simplifiers cancel, merge or reorder."""

from parityfuzz.ops.dtypes import DTYPES, FLOATS, INTEGERS, NUMBERS
from parityfuzz.strategies.graph.attributes import axis, castable, spelled, torch_dtype
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.ops.views import slice_bounds
from parityfuzz.strategies.graph.patterns.steps import cube, near_miss, then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import ANYWHERE, MODERATE, Value
from parityfuzz.strategies.shapes import draw_broadcastable, draw_side
from parityfuzz.strategies.values import Domain, within

_BETWEEN = "relu add mul softmax sum mean amax cat slice pad cumsum flip tril layer_norm squeeze"
_MERGING = (
    "add mul sub div rsub neg",
    "clamp relu hardtanh clamp_min clamp_max relu6 maximum minimum",
    "slice narrow select flip roll",
    "reshape flatten unsqueeze squeeze expand permute",
    "pad slice constant_pad_nd",
    "sum mean amax amin",
    "cat stack split unbind",
)
_COPIES = (
    "select_scatter slice_scatter diagonal_scatter scatter index_put masked_fill clone pad roll"
)
_ON_INTEGERS = (
    "bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift",
    "add sub mul div floor_divide remainder fmod",
    "sum cumsum amax amin clamp maximum minimum",
)
_FINITE = Domain(-100, 100, finite=True)
_INVERSES = (("neg", "neg"), ("exp", "log"), ("square", "sqrt"), ("abs", "neg"), ("floor", "ceil"))


@pattern("permute chain", 2.5, nodes=2, dtypes=NUMBERS, min_rank=2)
def permute_chain(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "same any")
    x = cube(g, x, MODERATE) if g.draw.chance(0.3) else x
    order = g.draw.shuffled(range(x.rank))
    y = then(g, g.call("permute", x, order), _BETWEEN, 0.6 * (g.room > 1))
    if miss == "any" or y.rank != x.rank:
        then(g, y, "permute transpose reshape slice")
    else:
        g.call("permute", y, order if miss == "same" else [order.index(d) for d in range(x.rank)])


@pattern("strided view", 1.5, nodes=2, dtypes=NUMBERS, min_rank=2)
def strided_view(g: Builder, x: Value, name: str) -> None:
    """An op on a view, whose strides a lowering may take for granted."""
    view = then(g, x, "transpose permute slice expand select")
    then(g, view, "slice select reshape matmul cat split unbind sum softmax add index_select pad")


@pattern("subscript", 2, nodes=2, dtypes=DTYPES, domain=ANYWHERE, min_rank=2)
def subscript(g: Builder, x: Value, name: str) -> None:
    """`x[1:, 0, ::2]`, which torch.export spells as one op for each axis, outermost first."""
    dim = 0
    for side in x.shape[: g.draw.integer(2, x.rank)]:
        if g.draw.chance(0.2):
            x = g.call("select.int", x, dim, spelled(g, g.draw.integer(0, side - 1), side))
            continue
        if not g.draw.chance(0.25):
            x = g.call("slice.Tensor", x, dim=dim, **slice_bounds(g, side))
        dim += 1


@pattern("merging run", 5, nodes=2, dtypes=NUMBERS, min_rank=1, spatial=2)
def merging_run(g: Builder, x: Value, name: str) -> None:
    names = g.draw.choice(_MERGING)
    if g.draw.chance(0.5):  # the first of each kind are those that simplifiers know best
        names = " ".join(names.split()[: g.draw.integer(1, 3)])
    for _ in range(g.draw.integer(2, 3)):
        x = then(g, x, names)


@pattern("inverse pair", 0.5, nodes=2, domain=within(10))
def inverse_pair(g: Builder, x: Value, name: str) -> None:
    first, second = g.draw.choice(_INVERSES)
    g.call(second, g.call(first, x))


@pattern("cast and back", 3, nodes=2, flavour="exact", dtypes=DTYPES, domain=ANYWHERE)
def cast_and_back(g: Builder, x: Value, name: str) -> None:
    others = [dtype for dtype in castable(g, x) if dtype != x.dtype]
    if not others:
        raise UnfitError
    there = g.call("to.dtype", x, torch_dtype(g.draw.choice(others)))
    g.call("to.dtype", there, torch_dtype(x.dtype))


@pattern("integers inside", 8, nodes=2, flavour="exact", dtypes=INTEGERS, domain=within(1e4))
def integers_inside(g: Builder, x: Value, name: str) -> None:
    """As a model works out masks and positions. Some targets can return nothing but floats."""
    y = then(g, x, g.draw.choice(_ON_INTEGERS))
    if "float32" not in castable(g, y):
        raise UnfitError
    g.call("to.dtype", y, torch_dtype("float32"))


@pattern("folded constant", 1.2, nodes=2, min_rank=1)
@pattern("folded integers", 6, nodes=2, flavour="exact", dtypes=NUMBERS, min_rank=1)
def folded(g: Builder, x: Value, name: str) -> None:
    """A compiler works these out while it compiles, with arithmetic of its own."""
    constant = then(g, x, "full full full ones zeros full_like arange")
    then(g, constant, g.draw.choice(("sum mean prod", "cumsum cumprod", "to pow div cat pad amax")))


@pattern("copy, then overwrite", 25, nodes=2, flavour="writes", domain=within(1e4), min_rank=1)
def copy_then_overwrite(g: Builder, x: Value, name: str) -> None:
    """An op that a compiler may do in place, or as a view, before a write to its operand."""
    if x.storage is None or not x.storage.writable or g.draw.chance(0.5):
        x = g.leaf(x.shape, x.dtype, within(1e4), const=0)
    then(g, x, _COPIES)
    then(g, x, "fill_ zero_ copy_ add_ mul_")


@pattern("split and join", 0.8, nodes=2, dtypes=NUMBERS, domain=ANYWHERE, min_rank=1)
def split_and_join(g: Builder, x: Value, name: str) -> None:
    miss = near_miss(g, "order axis fewer")
    dim = axis(g, x)
    if x.shape[dim] > 8:
        raise UnfitError
    stacked = g.draw.chance(0.3)
    pieces = g.call_all("unbind.int", x, dim) if stacked else g.call_all("chunk", x, 3, dim)
    pieces = {"order": pieces[::-1], "fewer": pieces[1:] or pieces}.get(miss, pieces)
    if miss == "axis" and pieces[0].shape == pieces[-1].shape:
        dim = axis(g, x)
    g.call("stack" if stacked else "cat", pieces, dim=dim)


@pattern("guarded", 0.8, nodes=3, domain=within(1e4))
def guarded(g: Builder, x: Value, name: str) -> None:
    """NaN or infinity that never reaches the result."""
    inside = g.call("gt.Scalar", x, g.draw.choice((0, 0.0, 0.125)))
    unsafe = g.call(g.draw.choice(("log", "sqrt", "rsqrt")), x)
    if g.room > 1 and g.draw.chance(0.3):
        g.call("masked_fill.Scalar", unsafe, g.call("logical_not", inside), 0)
    else:
        g.call("where.self", inside, unsafe, x)
    g.withhold(unsafe)  # its NaN would drown the rest


@pattern("unread addend", 24, nodes=1, flavour="non_finite", domain=_FINITE, min_rank=2, max_rank=3)
def unread_addend(g: Builder, x: Value, name: str) -> None:
    """A zero that stands for "leave it out", and not for a product, which would be NaN."""
    other = g.leaf((*x.shape[:-2], x.shape[-1], draw_side(g.draw)), x.dtype, _FINITE)
    addend = g.leaf(draw_broadcastable(g.draw, (*x.shape[:-1], other.shape[-1])), x.dtype)
    g.call("addmm" if x.rank == 2 else "baddbmm", addend, x, other, beta=g.draw.choice((0, 0.0)))


@pattern("epsilon", 0.6, nodes=2, dtypes=("float32",), domain=Domain(0, 1e4))
def epsilon(g: Builder, x: Value, name: str) -> None:
    """A tiny constant that keeps a zero away from a pole."""
    if x.span.low > 0:
        x = g.call("relu", g.leaf(x.shape, x.dtype, MODERATE, const=0))
    eps = g.draw.choice((1e-9, 1e-6, 1e-12, 1e-20))
    kept = g.call("clamp_min", x, eps) if g.draw.chance(0.25) else g.call("add.Tensor", x, eps)
    g.call(g.draw.choice(("log", "rsqrt", "reciprocal", "sqrt")), kept)


@pattern("computed index", 2, nodes=2, flavour="exact", dtypes=FLOATS, min_rank=1)
def computed_index(g: Builder, x: Value, name: str) -> None:
    dim = axis(g, x)
    where = g.call(g.draw.choice(("argmax", "argmin")), x, dim=dim, keepdim=True)
    other = g.tensor(x.shape, x.dtype)
    if g.draw.chance(0.4):
        g.call("scatter.value", other, dim, where, 1.0)
    else:
        g.call("gather", other, dim, where)
