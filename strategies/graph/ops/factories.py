"""Constants made in the graph, which compilers fold. The next op mostly reads them."""

from parityfuzz.ops.dtypes import DTYPES, FLOATS, NUMBERS
from parityfuzz.strategies.graph.attributes import scalar, torch_dtype
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import mover, op
from parityfuzz.strategies.graph.value import ANYWHERE, Value
from parityfuzz.strategies.shapes import draw_broadcastable, draw_side


def _dtype(g: Builder, x: Value, among: tuple[str, ...] = DTYPES) -> str:
    if "exact" in g.flavours and g.draw.chance(0.4):
        return g.dtype(tuple(g.draw.shuffled(among)))
    return x.dtype


def _fill(g: Builder, x: Value, dtype: str) -> float:
    """A value that `dtype` holds. An integer dtype truncates a float."""
    if dtype == x.dtype:
        return scalar(g, x)
    return g.draw.choice((2, 1, 0, 7, 2.5, 1.0))


@mover("full", 0.8)
@mover("zeros ones scalar_tensor new_full new_zeros new_ones", 0.25)
def filled(g: Builder, x: Value, name: str) -> None:
    dtype = _dtype(g, x)
    arguments: list[object] = []
    if name.startswith("new_"):
        arguments.append(x)
    if name != "scalar_tensor":
        arguments.append(draw_broadcastable(g.draw, x.shape))
    if name.endswith(("full", "tensor")):
        arguments.append(_fill(g, x, dtype))
    implied = x.dtype if name.startswith("new_") else "float32" if name != "full" else ""
    given = dtype != implied or g.sets("dtype")
    if name == "full" and type(arguments[-1]) is float and dtype == "float32":
        given = g.sets("dtype")
    g.focus = g.call(name, *arguments, dtype=torch_dtype(dtype) if given else None)


@mover("full_like zeros_like ones_like", 0.35)
def filled_like(g: Builder, x: Value, name: str) -> None:
    dtype = _dtype(g, x) if g.sets("dtype") else x.dtype
    fill = [_fill(g, x, dtype)] if name == "full_like" else []
    g.focus = g.call(name, x, *fill, dtype=None if dtype == x.dtype else torch_dtype(dtype))


@op("arange", dtypes=NUMBERS, domain=ANYWHERE, min_rank=1)
def arange(g: Builder, x: Value, name: str) -> None:
    dtype = _dtype(g, x, NUMBERS)
    count = x.shape[-1] if x.shape[-1] <= 32 or dtype in ("float32", "int64", "int32") else 5
    start = g.draw.choice((0, 1, 3) if dtype == "uint8" else (0, 1, -2, 3))
    steps: tuple[float, ...] = (1, 2, 3) if dtype == "uint8" else (1, 2, -1, 3)
    step = g.draw.choice((*steps, 0.5, -0.25, 1.0) if dtype in FLOATS else steps)
    end = start + step * count - (step // 2 if step > 1 else 0)  # at times short of a whole step
    given = None if dtype == "int64" and not g.sets("dtype") else torch_dtype(dtype)
    if step != 1:
        g.focus = g.call("arange.start_step", start, end, step=step, dtype=given)
    elif start:
        g.focus = g.call("arange.start", start, end, dtype=given)
    else:
        g.focus = g.call(name, end, dtype=given)


@op("linspace", 0.3, dtypes=("float32",), domain=ANYWHERE, min_rank=1)
def linspace(g: Builder, x: Value, name: str) -> None:
    start, end = g.draw.choice((0, -1.0, 2, 0.5)), g.draw.choice((1, 4.0, -3))
    g.focus = g.call(name, start, end, x.shape[-1], dtype=torch_dtype(x.dtype))


@mover("eye", 0.3, min_rank=2, max_elements=1024, empty=False)
def eye(g: Builder, x: Value, name: str) -> None:
    dtype = torch_dtype(_dtype(g, x))
    if g.draw.chance(0.6):
        g.focus = g.call("eye.m", *x.shape[-2:], dtype=dtype)
    else:
        g.focus = g.call(name, min(x.shape[-1], draw_side(g.draw, 9)), dtype=dtype)
