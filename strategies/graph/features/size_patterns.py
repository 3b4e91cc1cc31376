"""What models do with sizes: compute with them, and shape, slice and pad by them."""

import numpy as np
import torch

from parityfuzz.cases.graph import Size
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.strategies.graph.attributes import resized, spelled
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.features.dynamic import DynamicBuilder
from parityfuzz.strategies.graph.patterns.steps import then
from parityfuzz.strategies.graph.recipe import op, pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.shapes import draw_side

# Of a size n and a small number k. The first are at least 1, and so can be lengths.
_LENGTHS = (
    "n",
    "(n + {k} - 1) // {k}",
    "-(-n // {k})",
    "n // {k} + 1",
    "n + {k}",
    "n * {k}",
    "n % {k} + 1",
)
_WHOLE = (
    *_LENGTHS,
    "n // {k}",
    "-n % {k}",
    "{k} - n",
    "({k} - n) // 2",
    "n // -{k}",
    "n * n",
    "n % -{k}",
)
_FRACTIONS = ("n / {k}", "{k} / n", "n * 0.3", "n / {k} // 1", "n % 2.5")
_SHORTER = ("n // 2", "n - 1", "-(-n // {k})", "n // {k} * {k}", "-(n // 2)", "n % {k}")


def _formula(g: Builder, formulas: tuple[str, ...]) -> str:
    return g.draw.choice(formulas).format(k=g.draw.choice((2, 4, 3, 8)))


def _symbolic_axis(g: Builder, x: Value) -> int:
    if not (axes := x.symbolic_axes):
        raise UnfitError
    return g.draw.choice(axes)


def _shape(x: Value) -> list[int | Size]:
    axes = x.symbolic_axes
    return [Size(x.id, axis) if axis in axes else side for axis, side in enumerate(x.shape)]


def _with_operand(g: Builder, x: Value, number: Size) -> None:
    name = g.draw.choice(("mul", "add", "sub", "div", "mul", "clamp", "full_like"))
    if name == "clamp":
        g.call("clamp", x, max=number)
    else:
        g.call("full_like" if name == "full_like" else f"{name}.Tensor", x, number)


@pattern("size as a number", 14, nodes=1, flavour=DYNAMIC, min_rank=1)
def size_as_number(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    number = Size(x.id, axis, _formula(g, _FRACTIONS if g.draw.chance(0.25) else _WHOLE))
    _with_operand(g, then(g, x, "sum mean", 0.25 * (g.room > 1)), number)


@pattern("positions", 8, nodes=1, flavour=DYNAMIC, min_rank=1)
def positions(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    dtype = g.draw.choice((torch.float32, torch.int64))
    if g.draw.chance(0.4):
        start, step = g.draw.choice(((0, 2), (1, 3), (0, 1), (-2, 4)))
        end = Size(x.id, axis, _formula(g, _LENGTHS))
        g.call("arange.start_step", start, end, step=step, dtype=dtype)
        return
    steps = g.call("arange", Size(x.id, axis), dtype=dtype)
    if g.room > 1 and axis < x.rank - 1:
        steps = g.call("view", steps, [-1, *[1] * (x.rank - axis - 1)])
    g.call(g.draw.choice(("add.Tensor", "mul.Tensor")), x, steps)


@pattern("filled by size", 5, nodes=1, flavour=DYNAMIC, min_rank=1)
def filled_by_size(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    size = Size(x.id, axis, _formula(g, _LENGTHS))
    if g.draw.chance(0.3):  # a causal mask
        then(g, g.call("ones", [size, size]), "tril triu")
        return
    shape = _shape(x)
    shape[axis] = size
    g.call("cat", [x, g.call("new_full", x, shape, g.draw.choice((0.0, -1.5)))], dim=axis)


@pattern("slice by size", 10, nodes=1, flavour=DYNAMIC, min_rank=1)
def slice_by_size(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    bound, dim = Size(x.id, axis, _formula(g, _SHORTER)), spelled(g, axis, x.rank)
    way = g.draw.choice(("end", "start", "table", "select", "roll", "narrow"))
    if way == "table":  # as of position embeddings
        table = g.leaf(resized((1,) * x.rank, axis, 80), x.dtype, const=1)
        g.call("add.Tensor", x, g.call("slice.Tensor", table, dim=dim, end=Size(x.id, axis)))
    elif way == "select":
        g.call("select.int", x, dim, bound)
    elif way == "roll":
        g.call("roll", x, [bound], dims=[dim])
    elif way == "narrow":
        g.call("narrow", x, dim, 0, bound)
    else:
        g.call("slice.Tensor", x, dim=dim, step=g.draw.choice((1, 1, 2)), **{way: bound})


@pattern("pad to a multiple", 6, nodes=1, flavour=DYNAMIC, min_rank=1)
def pad_to_multiple(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    block = g.draw.choice((4, 2, 3, 8))
    formula = g.draw.choice(
        ("-n % {k}", "({k} - n % {k}) % {k}", "{k} - n % {k}", "-(-n // {k}) * {k} - n")
    )
    sides: list[int | Size] = [0, Size(x.id, axis, formula.format(k=block))]
    padded = g.call("pad", x, [0, 0] * (x.rank - axis - 1) + sides[:: g.draw.choice((1, 1, -1))])
    if g.draw.chance(0.4):
        shape = _shape(x)
        g.call("reshape", padded, [*shape[:axis], -1, block, *shape[axis + 1 :]])


@pattern("view by size", 8, nodes=1, flavour=DYNAMIC, min_rank=2)
def view_by_size(g: Builder, x: Value, name: str) -> None:
    axis = _symbolic_axis(g, x)
    size = Size(x.id, axis)
    shape = g.draw.choice(([size, -1], [-1, size], [1, size, -1], _shape(x)[::-1]))
    then(g, g.call("reshape", x, shape), "softmax sum mean cumsum transpose flip", 0.6)


@pattern("count by size", 5, nodes=1, flavour=DYNAMIC, min_rank=1, max_rank=4, max_elements=256)
def count_by_size(g: Builder, x: Value, name: str) -> None:
    """How many copies, elements or pixels there are to be."""
    axis = _symbolic_axis(g, x)
    size, way = Size(x.id, axis), g.draw.choice(("resize", "resize", "repeat", "topk"))
    if way == "resize" and x.rank > 2:  # by a whole factor, which leaves no coordinate in doubt
        sides: list[int | Size] = [Size(x.id, dim, "n * 2") for dim in range(2, x.rank)]
        if g.draw.chance(0.5):
            g.call(f"upsample_nearest{x.rank - 2}d.vec", x, sides, None)
        elif x.span.finite:
            linear = "upsample_linear1d.vec" if x.rank == 3 else "upsample_bilinear2d.vec"
            g.call(linear, x, sides, g.sets("align_corners"), None)
    elif way == "topk" and x.span.finite:
        g.withhold(g.call_all("topk", x, Size(x.id, axis, "n // 2 + 1"), dim=axis)[1])
    else:
        row = g.leaf((1, draw_side(g.draw, 3)), x.dtype)
        g.call("repeat", row, [size, 1])


@pattern("python number", 10, nodes=1, flavour=DYNAMIC)
def python_number(g: Builder, x: Value, name: str) -> None:
    """Only for a target that asks: torch.export makes a constant of a float."""
    if not isinstance(g, DynamicBuilder) or not g.knobs.plan.odds.flavours.get("python_numbers"):
        raise UnfitError
    if g.draw.chance(0.5):
        number = g.number("float64", lambda seed: np.array([seed % 37 / 8 - 2.0625]))
    else:
        whole = _formula(g, _WHOLE)
        number = g.number("int64", lambda seed: np.array([seed % 23 - 8]), whole)
    _with_operand(g, x, number)


@op("nonzero masked_select", 2, flavour=DYNAMIC, min_rank=1)
@pattern("index by a mask", 3, nodes=1, flavour=DYNAMIC, min_rank=1)
def shape_from_data(g: Builder, x: Value, name: str) -> None:
    skipped = 0
    if x.node or g.room < 2 or g.draw.chance(0.5):  # rounding may decide a computed value's sign
        axes = x.rank if name == "masked_select" else g.draw.integer(1, x.rank)
        skipped = g.draw.integer(0, axes - 1) if name == "index by a mask" else 0
        mask = g.leaf(x.shape[skipped:axes], "bool", const=0)
    else:
        mask = g.call("gt.Scalar", x, 0)
    if name == "nonzero":
        picked = g.call(name, mask)
    elif name == "masked_select":
        picked = g.call(name, x, mask)
    else:
        picked = g.call("index.Tensor", x, [*[None] * skipped, mask])
    g.pool.remove(picked)  # most ops need to know their operand's shape
    if g.room and g.draw.chance(0.5):
        used = g.call("sum", picked) if g.draw.chance(0.5) else g.call("mul.Tensor", picked, 3)
        g.pool.remove(used)
