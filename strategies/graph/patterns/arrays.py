"""The code of simulations and filters: updates of a buffer, and windows along any axis."""

import math

from parityfuzz.ops.dtypes import NUMBERS
from parityfuzz.strategies.graph.attributes import axis, resized, torch_dtype
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import near_miss, then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_ELEMENTWISE = "mul add sub neg relu"
_REORDERING = "flip roll cumsum"
_RESHAPING = "reshape unsqueeze flatten transpose"
_BOUNDED = within(2000)


@pattern("update from itself", 1, nodes=4, dtypes=NUMBERS, domain=_BOUNDED, min_rank=1)
def update_from_itself(g: Builder, x: Value, name: str) -> None:
    """`x[1:] = f(x[:-1])`. A compiler that does this in place may overwrite what it has to read."""
    x = then(g, x, _ELEMENTWISE, 0.6)  # no caller sees it, so its memory is the compiler's
    dim = axis(g, x)
    side = x.shape[dim]
    if side < 2:
        raise UnfitError
    is_row = g.draw.chance(0.25)
    step = 2 if side > 3 and g.draw.chance(0.15) else 1
    span = 1 if is_row else g.draw.integer(side // 2, side - 1)
    read = g.draw.integer(0, side - span)
    written = (read + g.draw.integer(1, side - span)) % (side - span + 1)
    if is_in_place := g.draw.chance(0.5 if is_row else 0.2):
        written = read
    if is_row:
        part = g.call("select.int", x, dim, read)
    else:
        part = g.call("slice.Tensor", x, dim, read, read + span, step)
    new = then(g, then(g, part, _REORDERING, 0.8 if is_in_place else 0.2), _ELEMENTWISE, 0.3)
    if (new.shape, new.dtype) != (part.shape, part.dtype):
        raise UnfitError
    if is_row:
        y = g.call("select_scatter", x, new, dim, written)
    else:
        y = g.call("slice_scatter", x, new, dim, written, written + span, step)
    then(g, y, _RESHAPING, 0.6).shown = True  # an output has a buffer of its own to be written in


@pattern("spaced window", 0.7, nodes=4, dtypes=NUMBERS, domain=_BOUNDED, min_rank=1, spatial=1)
def spaced_window(g: Builder, x: Value, name: str) -> None:
    """Holes between the elements, then a padding or a crop, and then a window over all that."""
    kind = g.draw.choice(("sum", "sum", "amax", "amin"))
    filler: float = 1 if near_miss(g, "filler none none none none") == "filler" else 0
    if kind != "sum" and x.floating and "non_finite" in g.flavours:
        filler = -math.inf if kind == "amax" else math.inf
    is_layer = x.rank in (3, 4) and g.draw.chance(0.5)
    if g.draw.chance(0.5):
        dim, step = -1 if is_layer else axis(g, x), g.draw.integer(2, 3)
        shape = resized(x.shape, dim, (x.shape[dim] - 1) * step + 1)
        holes = g.call("full", shape, filler, dtype=torch_dtype(x.dtype))
        x = g.call("slice_scatter", holes, x, dim, step=step)
    if g.draw.chance(0.7):
        sides = x.shape[::-1][: g.draw.integer(1, x.rank - 2 * is_layer)]
        widths = [g.draw.integer(-(side > 2), 2) for side in sides for _ in "ab"]
        x = g.call("constant_pad_nd", x, widths, filler)
    if is_layer:
        layers = "conv{0}d avg_pool{0}d" if kind == "sum" else "max_pool{0}d"
        then(g, x, layers.format(x.rank - 2))
        return
    dim = axis(g, x)
    size, step = g.draw.integer(1, min(x.shape[dim], 4)), g.draw.choice((1, 1, 2, 3))
    windows = g.call("unfold", x, dim, size, step)
    g.call("sum.dim_IntList" if kind == "sum" else kind, windows, [-1])
