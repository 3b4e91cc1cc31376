"""Graphs with buffers that they read and write across calls.

They are drawn as graphs that write to their inputs, and those inputs then become buffers.
"""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Layout
from parityfuzz.cases.plan import STATE, Odds
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.attributes import resized
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.patterns.steps import then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_CALLS = 3
_BOUNDED = within(100)
_READERS = "sum mean amax softmax matmul add mul select cumsum flip"


class StateBuilder(Builder):
    odds = Odds(flavours={"writes": 1.0, **dict.fromkeys(("cond", "empty", "long"), 0.0)})

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.round_count = _CALLS

    def _finished(self) -> Graph:
        graph = super()._finished()
        written = aten.written_leaves(graph)
        leaves = tuple(
            replace(leaf, role="buffer", reruns=(), layout=Layout()) if leaf.id in written else leaf
            for leaf in graph.leaves
        )
        graph = replace(graph, leaves=leaves, features=(STATE,))
        # Where the last write is no output, only a later call or the buffer itself can show it.
        kept = [name for name in graph.outputs if not self._is_state(name, written)]
        if kept and self.draw.chance(0.8):
            graph = replace(graph, outputs=tuple(kept))
        try:
            aten.run_eagerly(graph, graph.rounds[-1])
        except aten.REJECTIONS as error:  # what an earlier call left is no index, say
            raise UnfitError from error
        if not written or not graph.inputs:
            raise UnfitError
        return graph

    def _is_state(self, name: str, written: set[str]) -> bool:
        storage = next(value.storage for value in self.results if value.id == name)
        return storage is not None and storage.views[0].id in written


BUILDERS[STATE] = StateBuilder


def _buffer(g: Builder, shape: tuple[int, ...], like: Value) -> Value:
    buffer = g.leaf(shape, like.dtype, _BOUNDED, const=0)
    g.pool.remove(buffer)
    return buffer


def _read(g: Builder, buffer: Value, odds: float) -> None:
    if g.room > 1:
        then(g, buffer, _READERS, odds)


@pattern("cache", 10, nodes=4, flavour=STATE, domain=_BOUNDED, min_rank=1, max_elements=128)
def cache(g: Builder, x: Value, name: str) -> None:
    """As of keys and values: `x` is written at a position that moves on."""
    dim = g.draw.integer(0, x.rank - 1)
    step = x.shape[dim]
    stored = _buffer(g, resized(x.shape, dim, step * _CALLS + g.draw.integer(0, 2)), x)
    places = g.filled((step,), "int64", lambda seed: np.arange(step), const=0)
    way = g.draw.choice(("index_put_", "index_copy", "index_put"))
    if way == "index_put_":
        g.call(way, stored, [None] * dim + [places], x)
    elif way == "index_put":
        g.call("copy_", stored, g.call(way, stored, [None] * dim + [places], x))
    else:
        g.call("copy_", stored, g.call(way, stored, dim, places, x))
    g.pool.remove(g.call("add_.Tensor", places, step))
    then(g, stored, _READERS)


@pattern("history", 10, nodes=4, flavour=STATE, domain=_BOUNDED, min_rank=1, max_elements=128)
def history(g: Builder, x: Value, name: str) -> None:
    """As of a streaming convolution: what is kept moves along one axis."""
    dim = g.draw.integer(0, x.rank - 1)
    step = x.shape[dim]
    length = step * g.draw.integer(2, 4)
    kept = _buffer(g, resized(x.shape, dim, length), x)
    _read(g, kept, 0.5)
    way = g.draw.choice(("slices", "cat", "roll"))
    if way == "roll":
        g.call("copy_", kept, g.call("roll", kept, [g.draw.choice((step, -step, 1))], dims=[dim]))
    elif way == "cat":
        joined = g.call("cat", [kept, x], dim=dim)
        g.call("copy_", kept, g.call("slice.Tensor", joined, dim=dim, start=-length))
    else:
        source, target = g.draw.shuffled(({"start": step}, {"end": -step}))
        moved = g.call("clone", g.call("slice.Tensor", kept, dim=dim, **source))
        g.call("copy_", g.call("slice.Tensor", kept, dim=dim, **target), moved)
    if way != "cat" and g.room > 1:
        g.call("copy_", g.call("narrow", kept, dim, g.draw.choice((0, length - step)), step), x)
    _read(g, kept, 0.6)


@pattern("running value", 10, nodes=3, flavour=STATE, domain=_BOUNDED)
def running_value(g: Builder, x: Value, name: str) -> None:
    """A mean, a maximum or a recurrent state, which is read before or after it is updated."""
    value = _buffer(g, x.shape, x)
    if g.draw.chance(0.5):
        g.call(g.draw.choice(("sub.Tensor", "mul.Tensor")), x, value)
    way = g.draw.choice(("mean", "maximum", "recurrent", "last", "transposed"))
    if way == "mean":
        g.call("add_.Tensor", g.call("mul_.Tensor", value, 0.75), x, alpha=0.25)
    elif way == "last":
        g.call("copy_", value, x)
    elif way == "transposed":
        turned = then(g, value, "flip roll transpose cumsum")
        if turned.shape != value.shape or turned.dtype != value.dtype:
            raise UnfitError
        g.call("copy_", value, g.call("add.Tensor", turned, x))
    else:
        new = g.call("maximum" if way == "maximum" else "add.Tensor", value, x)
        g.call("copy_", value, g.call("tanh", new) if way == "recurrent" else new)
    _read(g, value, 0.6)


@pattern("two states", 5, nodes=4, flavour=STATE, domain=_BOUNDED)
def two_states(g: Builder, x: Value, name: str) -> None:
    """One buffer takes the old value of another, so the order of the writes matters."""
    older, newer = _buffer(g, x.shape, x), _buffer(g, x.shape, x)
    new = g.call("add.Tensor", older, x)
    g.call("copy_", older, newer)
    g.call("copy_", newer, new)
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
