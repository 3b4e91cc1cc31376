"""Recurrent layers and their cells."""

from typing import Any

from parityfuzz.ops.dtypes import FULL_FLOATS
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.shapes import Shape, draw_side
from parityfuzz.strategies.values import Domain

_GATES = {"lstm": 4, "gru": 3, "rnn": 1}
_SIGNAL = Domain(-30, 30, finite=True)
_INPUT: dict[str, Any] = {"dtypes": FULL_FLOATS, "domain": _SIGNAL, "max_elements": 256}


def _weights(g: Builder, x: Value, name: str, sizes: tuple[int, int], biased: bool) -> list[Value]:
    """Of one layer in one direction: for the input and for the state, and then their biases."""
    features, hidden = sizes
    rows = _GATES[name.partition("_")[0]] * hidden
    shapes = [(rows, features), (rows, hidden), *[(rows,)] * 2 * biased]
    scale = max(features, hidden, 2) ** -0.5
    return [
        g.leaf(shape, x.dtype, Domain(-3, 3, finite=True), const=0.95, scale=scale)
        for shape in shapes
    ]


def _state(g: Builder, x: Value, name: str, shape: Shape) -> Value | list[Value]:
    """An LSTM also has the state of its cells."""
    if name.startswith("lstm"):
        return [g.tensor(shape, x.dtype, _SIGNAL) for _ in range(2)]
    return g.tensor(shape, x.dtype, _SIGNAL)


@op("lstm", 0.5, min_rank=3, max_rank=3, **_INPUT)
@op("gru", 0.3, min_rank=3, max_rank=3, **_INPUT)
@op("rnn_tanh rnn_relu", 1.5, flavour="uncommon", min_rank=3, max_rank=3, **_INPUT)
def layer(g: Builder, x: Value, name: str) -> None:
    batch_first, both_ways = g.sets("batch_first"), g.sets("bidirectional")
    if x.shape[batch_first] > 8:  # converters unroll the steps
        x = g.leaf((3, 2, draw_side(g.draw)), x.dtype, _SIGNAL, const=0)
    layers, directions = 1 + g.sets("num_layers"), 1 + both_ways
    hidden, biased = draw_side(g.draw), not g.draw.chance(0.25)
    weights = [
        weight
        for features in (x.shape[2], hidden * directions)[:layers]
        for _ in range(directions)
        for weight in _weights(g, x, name, (features, hidden), biased)
    ]
    state = _state(g, x, name, (layers * directions, x.shape[not batch_first], hidden))
    g.call(f"{name}.input", x, state, weights, biased, layers, 0.0, False, both_ways, batch_first)


@op("lstm_cell gru_cell", 1.5, flavour="uncommon", min_rank=2, max_rank=2, **_INPUT)
@op("rnn_tanh_cell rnn_relu_cell", 0.5, flavour="uncommon", min_rank=2, max_rank=2, **_INPUT)
def cell(g: Builder, x: Value, name: str) -> None:
    hidden = draw_side(g.draw)
    weights = _weights(g, x, name, (x.shape[1], hidden), not g.draw.chance(0.25))
    g.call(name, x, _state(g, x, name, (x.shape[0], hidden)), *weights)
