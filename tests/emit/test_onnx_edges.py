"""At the edges, we write only what ONNX defines, and defines as torch does."""

import math

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.emit.onnx import NoRuleError, to_text
from parityfuzz.ops import aten as calls
from parityfuzz.targets.graph_runs import ONNX_OPEN_FOR_NAN
from tests.graphs import normal, traced, verdict_on

onnx = pytest.importorskip("onnx")
optimizer = pytest.importorskip("parityfuzz.targets.from_onnx.optimizer")
aten = torch.ops.aten
INFINITIES = torch.tensor([-math.inf, 1.0, math.inf])
SMALL = torch.tensor([0, 1, 2], dtype=torch.int32)


def node_of(graph, kind):
    [node] = (n for n in onnx.parser.parse_model(to_text(graph)).graph.node if n.op_type == kind)
    return node


def rnn(signal, weight):
    """torch's kernel broadcasts operands of other ranks."""

    def layer(x, state, *weights):
        return aten.rnn_relu.input(x, state, list(weights), False, 1, 0.0, False, False, False)

    return traced(layer, *map(torch.ones, (signal, signal, weight, (1, 1))))


def assert_means_the_same(graph):
    run = optimizer.on_onnxruntime(optimizer.checked(onnx.parser.parse_model(to_text(graph))))
    for index in graph.rounds:
        values = calls.run_eagerly(graph, index)
        [seen] = run({leaf.id: values[leaf.id].numpy() for leaf in graph.inputs})
        torch.testing.assert_close(torch.as_tensor(seen), values[graph.outputs[0]])


@pytest.mark.parametrize(
    "graph",
    [
        traced(lambda x: aten.clamp_min.default(x, 0.5), INFINITIES),
        traced(lambda x: aten.clamp.default(x, max=0.5), INFINITIES),
        traced(lambda x: aten.flip.default(x, []), torch.tensor(1.0)),
        traced(lambda x: aten.flip.default(x, [0]), torch.tensor(1.0)),
        traced(lambda x: aten.flip.default(x, []), normal(2)),
        traced(aten.eq.Tensor, SMALL, torch.tensor(2**32 + 1)),  # torch compares these in int32
        traced(lambda x: aten.avg_pool1d.default(x, [2], ceil_mode=True), normal(1, 3)),
        traced(lambda x: aten.avg_pool1d.default(x, [2], [1], [1], True), normal(1, 3)),
        traced(lambda x: aten.max_pool1d.default(x, [2], [1], [1], [2]), normal(1, 2)),
    ],
)
def test_an_edge_means_what_it_means_in_torch(graph):
    assert_means_the_same(graph)


def test_a_bound_is_left_out_as_exporters_do_unless_some_round_has_an_infinity():
    graph = traced(lambda x: aten.clamp_min.default(x, 0.5), normal(3))
    assert not any(node_of(graph, "Clip").input[2:])
    [leaf] = graph.leaves
    assert_means_the_same(replace(graph, leaves=(replace(leaf, reruns=(Array.of(INFINITIES),)),)))


def test_an_open_end_of_a_slice_is_the_one_that_exporters_write():
    assert f"{{{2**63 - 1}}}" in to_text(traced(lambda x: aten.slice.Tensor(x, 0, 1), normal(3)))


def test_a_window_that_overhangs_is_not_said_to_count_padding():
    graph = traced(lambda x: aten.avg_pool1d.default(x, [2], ceil_mode=True), normal(1, 3))
    settings = {one.name: one.i for one in node_of(graph, "AveragePool").attribute}
    assert (settings["ceil_mode"], settings["count_include_pad"]) == (1, 0)


@pytest.mark.parametrize(
    "graph",
    [
        traced(lambda x: aten.mul.Tensor(x, 1e39), normal(2)),
        traced(lambda x: aten.gt.Scalar(x, -1e39), normal(2)),
        traced(lambda x: aten.layer_norm.default(x, [2], eps=1e39), normal(2)),
        traced(lambda x: aten.pow.Tensor_Scalar(x, 1e-50), normal(2)),
        traced(lambda x: aten.leaky_relu.default(x, math.inf), normal(2)),
        traced(lambda x: aten.add.Tensor(x, 2**32 + 1), SMALL),
        traced(lambda x: aten.eq.Scalar(x, 2**32 + 1), SMALL),
        traced(lambda x: aten.clamp.default(x, min=math.nan), normal(2)),
        traced(lambda x: aten.dropout.default(x, 1.0, True), normal(2)),
        traced(lambda x: aten.avg_pool1d.default(x, [4], [4], [2], True), normal(1, 3)),
        traced(lambda x: aten.max_pool1d.default(x, [2], [1], [1], [2]), normal(1, 1)),
        rnn(signal=(1, 1), weight=(1,)),
        rnn(signal=(1, 1, 1), weight=(1,)),
    ],
)
def test_what_onnx_cannot_hold_or_leaves_open_is_not_written(graph):
    with pytest.raises(NoRuleError):
        to_text(graph)


def test_celu_may_drop_a_nan_since_onnx_defines_it_by_max_and_min():
    graph = traced(aten.celu.default, [math.nan, 1.0])
    assert verdict_on(graph, [0.0, 1.0], open_for_nan=ONNX_OPEN_FOR_NAN).passed
    assert not verdict_on(graph, [0.0, 2.0], open_for_nan=ONNX_OPEN_FOR_NAN).passed
