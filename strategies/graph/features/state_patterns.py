"""What models keep between calls: caches, histories, running values and counters."""

import itertools
from typing import Any

import numpy as np

from parityfuzz.cases.graph import Size
from parityfuzz.cases.plan import DYNAMIC, STATE
from parityfuzz.strategies.graph.attributes import resized
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.patterns.steps import make_room, then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_BOUNDED = within(100)
_READERS = "sum mean amax softmax matmul add mul select cumsum flip"
_PROMPT = 2  # the slots before the first call's: torch makes a constant of a size of 0 or 1


def _buffer(g: Builder, shape: tuple[int, ...], like: Value) -> Value:
    buffer = g.leaf(shape, like.dtype, _BOUNDED, const=0)
    g.pool.remove(buffer)
    return buffer


def _read(g: Builder, buffer: Value, odds: float) -> None:
    if g.room > 1:
        then(g, buffer, _READERS, odds)


def _pooled(g: Builder, x: Value, but: int | None = None) -> Value:
    """Without its symbolic axes, since a buffer has a fixed shape."""
    if axes := [axis for axis in x.symbolic_axes if axis != but]:
        make_room(g, g.room + 1)
        return g.call(g.draw.choice(("mean.dim", "sum.dim_IntList", "amax")), x, axes, True)
    return x


def _time_axis(g: Builder, x: Value) -> tuple[Value, int]:
    """`x` with no symbolic axis but that one."""
    dim = g.draw.choice(x.symbolic_axes or range(x.rank))
    return _pooled(g, x, but=dim), dim


def _part(g: Builder, buffer: Value, dim: int, **bounds: Any) -> Value:
    """Often as the trace of `buffer[:, :, a:b]` has it, with a slice for each earlier axis."""
    if dim and Size not in map(type, bounds.values()) and g.draw.chance(0.5):
        make_room(g, g.room + dim)
        for axis in range(dim):
            buffer = g.call("slice.Tensor", buffer, dim=axis)
    return g.call("slice.Tensor", buffer, dim=dim, **bounds)


def _assign(g: Builder, buffer: Value, value: Value) -> None:
    """`buffer.copy_(value)` or `buffer[:] = value`."""
    if buffer.rank and g.draw.chance(0.6):
        make_room(g, g.room + 1)
        buffer = g.call("slice.Tensor", buffer)
    g.call("copy_", buffer, value)


@pattern("cache", 16, nodes=4, flavour=STATE, domain=_BOUNDED, min_rank=1, max_elements=128)
def cache(g: Builder, x: Value, name: str) -> None:
    """As of keys and values: `x` is written at a position that moves on."""
    x, dim = _time_axis(g, x)
    counts = [tensor.shape[dim] for tensor in x.rounds]
    starts = list(itertools.accumulate(counts[:-1], initial=_PROMPT))
    # Any start leaves room for any count, as torch.export must be able to prove.
    slots = starts[-1] + max(counts) + g.draw.integer(1, 2)
    stored = _buffer(g, resized(x.shape, dim, slots), x)
    count = Size(x.id, dim) if x.symbolic_axes else counts[0]
    if DYNAMIC in g.flavours and g.draw.chance(0.5):
        stored = _written_by_sizes(g, stored, x, dim, starts, count)
    elif g.draw.chance(0.5):
        places = [np.arange(start, start + n) for start, n in zip(starts, counts, strict=True)]
        _put(g, stored, x, dim, g.holding(places))
    else:
        make_room(g, 6)
        start = g.holding([np.array([_PROMPT])] * g.round_count)
        _put(g, stored, x, dim, g.call("add.Tensor", g.call("arange", count), start))
        g.pool.remove(g.call("add_.Tensor", start, count))
    then(g, stored, _READERS)


def _put(g: Builder, stored: Value, x: Value, dim: int, places: Value) -> None:
    way = g.draw.choice(("index_put_", "index_copy_", "index_put", "index_copy"))
    where = (dim, places) if "copy" in way else ([None] * dim + [places],)
    written = g.call(way, stored, *where, x)
    if not way.endswith("_"):
        _assign(g, stored, written)


def _written_by_sizes(
    g: Builder, stored: Value, x: Value, dim: int, starts: list[int], count: int | Size
) -> Value:
    """The position is the length of another input, such as a mask. Returns what is read."""
    past = g.holding([np.zeros((1, start), np.float32) for start in starts])
    start = Size(past.id, 1)
    if g.draw.chance(0.3):
        slot = g.call("narrow", stored, dim, start, count)
    elif isinstance(count, Size):  # a prompt, of any length
        slot = _part(g, stored, dim, end=count)
    else:
        slot = _part(g, stored, dim, start=start, end=Size(past.id, 1, f"n + {count}"))
    g.call("copy_", slot, x)
    if g.draw.chance(0.5):
        return stored
    return _part(g, stored, dim, end=Size(past.id, 1, "n + 1"))


@pattern("history", 10, nodes=4, flavour=STATE, domain=_BOUNDED, min_rank=1, max_elements=128)
def history(g: Builder, x: Value, name: str) -> None:
    """As of a streaming convolution: what is kept moves along one axis."""
    x, dim = _time_axis(g, x)
    step = x.shape[dim]
    length = step * g.draw.integer(2, 4)
    kept = _buffer(g, resized(x.shape, dim, length), x)
    _read(g, kept, 0.5)
    way = "cat" if x.symbolic_axes else g.draw.choice(("slices", "cat", "roll"))
    if way == "roll":
        _assign(g, kept, g.call("roll", kept, [g.draw.choice((step, -step, 1))], dims=[dim]))
    elif way == "cat":
        joined = g.call("cat", [kept, x], dim=dim)
        _assign(g, kept, g.call("slice.Tensor", joined, dim=dim, start=-length))
    else:
        source, target = g.draw.shuffled(({"start": step}, {"end": -step}))
        moved = g.call("clone", g.call("slice.Tensor", kept, dim=dim, **source))
        g.call("copy_", _part(g, kept, dim, **target), moved)
    if way != "cat" and g.room > 1:
        start = g.draw.choice((0, length - step))
        if g.draw.chance(0.5):
            g.call("copy_", g.call("narrow", kept, dim, start, step), x)
        else:
            g.call("copy_", _part(g, kept, dim, start=start, end=start + step), x)
    _read(g, kept, 0.6)


@pattern("running value", 10, nodes=3, flavour=STATE, domain=_BOUNDED)
def running_value(g: Builder, x: Value, name: str) -> None:
    """A mean, a maximum or a recurrent state, which is read before or after it is updated."""
    x = _pooled(g, x)
    value = _buffer(g, x.shape, x)
    if g.draw.chance(0.5):
        g.call(g.draw.choice(("sub.Tensor", "mul.Tensor")), x, value)
    way = g.draw.choice(("mean", "maximum", "recurrent", "last", "transposed"))
    if way == "mean":
        g.call("add_.Tensor", g.call("mul_.Tensor", value, 0.75), x, alpha=0.25)
    elif way == "last":
        _assign(g, value, x)
    elif way == "transposed":
        turned = then(g, value, "flip roll transpose cumsum")
        if turned.shape != value.shape or turned.dtype != value.dtype:
            raise UnfitError
        _assign(g, value, g.call("add.Tensor", turned, x))
    else:
        new = g.call("maximum" if way == "maximum" else "add.Tensor", value, x)
        _assign(g, value, g.call("tanh", new) if way == "recurrent" else new)
    _read(g, value, 0.6)


@pattern("two states", 5, nodes=4, flavour=STATE, domain=_BOUNDED)
def two_states(g: Builder, x: Value, name: str) -> None:
    """One buffer takes the old value of another, so the order of the writes matters."""
    x = _pooled(g, x)
    older, newer = _buffer(g, x.shape, x), _buffer(g, x.shape, x)
    new = g.call("add.Tensor", older, x)
    _assign(g, older, newer)
    _assign(g, newer, new)
    g.call("sub.Tensor", newer, older)


@pattern("counter", 5, nodes=2, flavour=STATE, domain=_BOUNDED)
def counter(g: Builder, x: Value, name: str) -> None:
    dtype, shape = g.draw.choice(("int64", x.dtype, "int32")), g.draw.choice(((), (1,)))
    count = g.leaf(shape, dtype, within(8), const=0)
    if reads_first := g.draw.chance(0.5):
        g.call("mul.Tensor", x, count)
    g.call("add_.Tensor", count, 1)
    if not reads_first:
        g.call("mul.Tensor", x, count)
