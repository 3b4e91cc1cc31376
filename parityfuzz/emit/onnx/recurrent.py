"""Rules for recurrent layers and their cells."""

from collections.abc import Sequence
from typing import Any

from parityfuzz.emit.onnx.rules import Call, require, rule
from parityfuzz.emit.onnx.text import Tensor

# For each of ONNX's gates, in its order: the place that torch gives it.
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


@rule("lstm.input gru.input rnn_tanh.input rnn_relu.input")
def layers(c: Call) -> list[str]:
    states, ways = c.hx if c.name == "lstm" else [c.hx], 1 + c.bidirectional
    each = 4 if c.has_biases else 2  # weights, for one layer in one direction
    require(len(c.params) == each * ways * c.num_layers and not (c.train and c.dropout))
    require(all(len(one.shape) == 3 for one in (c.x, *states)))
    x: Any = c.op("Transpose", c.x, perm=[1, 0, 2]) if c.batch_first else c.x
    lasts = []
    for start in range(0, ways * c.num_layers, ways):
        weights = [c.params[at * each : (at + 1) * each] for at in range(start, start + ways)]
        bounds = start, start + ways, 0
        firsts = [
            c.op("Slice", state, *(c.ints([bound]) for bound in bounds))
            if c.num_layers > 1
            else state
            for state in states
        ]
        x, *last = _layer(c, x, weights, firsts)
        lasts.append(last)
        if c.bidirectional:
            x = c.op("Reshape", c.op("Transpose", x, perm=[0, 2, 1, 3]), c.ints([0, 0, -1]))
        else:
            x = c.op("Squeeze", x, c.ints([1]))
    x = c.op("Transpose", x, perm=[1, 0, 2]) if c.batch_first else x
    return [x, *(_joined(c, pieces) for pieces in zip(*lasts, strict=True))]


@rule("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def cell(c: Call) -> list[str]:
    """A layer with one step."""
    states = c.hx if c.name == "lstm_cell" else [c.hx]
    require(all(len(one.shape) == 2 for one in (c.x, *states)) and bool(c.b_ih) == bool(c.b_hh))
    x, *firsts = (c.op("Unsqueeze", one, c.ints([0])) for one in (c.x, *states))
    _, *lasts = _layer(c, x, [[*filter(None, (c.w_ih, c.w_hh, c.b_ih, c.b_hh))]], firsts)
    return [c.op("Squeeze", last, c.ints([0])) for last in lasts]


def _layer(c: Call, x: Any, weights: Sequence[Sequence[Tensor]], states: list[Any]) -> list[str]:
    """`weights` has those of each direction."""
    # torch's kernels broadcast operands of other ranks, and ONNX does not.
    require(all(len(w.shape) == (2, 2, 1, 1)[at] for way in weights for at, w in enumerate(way)))
    kind, hidden = c.name.partition("_")[0].upper(), weights[0][1].shape[1]

    def in_order(weight: Tensor) -> str:
        if kind == "RNN":
            return weight.name
        cuts = ((gate * hidden, (gate + 1) * hidden, 0) for gate in _GATES[kind])
        return _joined(c, [c.op("Slice", weight, *(c.ints([n]) for n in cut)) for cut in cuts])

    def stacked(part: slice) -> str:
        ways = (_joined(c, [*map(in_order, way[part])]) for way in weights)
        return _joined(c, [c.op("Unsqueeze", way, c.ints([0])) for way in ways])

    settings: dict[str, Any] = {"hidden_size": hidden}
    settings["direction"] = '"bidirectional"' if weights[1:] else '"forward"'
    if kind == "GRU":
        settings["linear_before_reset"] = 1
    if "relu" in c.name:
        settings["activations"] = "[" + ", ".join(['"Relu"'] * len(weights)) + "]"
    given = (
        stacked(slice(1)),
        stacked(slice(1, 2)),
        stacked(slice(2, 4)) if weights[0][2:] else None,
    )
    return c.several(1 + len(states), kind, x, *given, None, *states, **settings)


def _joined(c: Call, pieces: Sequence[str]) -> str:
    return c.op("Concat", *pieces, axis=0) if pieces[1:] else pieces[0]
