"""The public strategies keep to their arguments, pass the health checks and shrink."""

import math
import random

import pytest
import torch
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.graph import Layout
from parityfuzz.ops import aten
from parityfuzz.strategies import layouts, op_graphs, tensor_shapes
from parityfuzz.strategies.graph import ALL_OPS, marks

quick = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],  # it reads the wall clock
)


def simplest(strategy, condition):
    return find(
        strategy,
        condition,
        settings=settings(quick, max_examples=300, phases=[Phase.generate, Phase.shrink]),
        random=random.Random(0),
    )


@quick
@given(op_graphs())
def test_default_graphs_run(graph):
    assert 1 <= len(graph.nodes) <= 8
    assert aten.run_eagerly(graph).keys() >= set(graph.outputs)


def test_graphs_are_varied():
    seen = set()

    @settings(quick, max_examples=100)
    @given(op_graphs())
    def collect(graph):
        seen.update(marks(graph))

    collect()
    assert len(seen & set(ALL_OPS)) > 50
    assert {"+high_rank", "+layouts"} <= seen


@settings(quick, max_examples=5)
@given(op_graphs(min_ops=100))
def test_long_graphs_fit_hypothesis(graph):
    assert len(graph.nodes) == 100


@quick
@given(op_graphs(ops=["conv2d", "relu", "where", "add_"], min_ops=2, max_ops=4))
def test_only_the_given_ops_are_used(graph):
    assert 2 <= len(graph.nodes) <= 4
    assert {node.name for node in graph.nodes} <= {"conv2d", "relu", "where", "add_"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64", "int32"])
def test_dtypes_and_rank_are_kept(dtype):
    @quick
    @given(op_graphs(dtypes=[dtype], max_rank=2))
    def check(graph):
        assert {leaf.value.dtype for leaf in graph.leaves} <= {dtype, "int64", "int32", "bool"}
        tensors = aten.run_eagerly(graph).values()
        assert all(tensor.ndim <= 2 for tensor in tensors)
        if dtype != "int32":
            assert {t.dtype for t in tensors if t.is_floating_point()} <= {getattr(torch, dtype)}

    check()


def test_graphs_shrink_to_one_small_float32_op():
    graph = simplest(op_graphs(ops=["relu", "neg", "sum"]), lambda g: g.nodes[-1].name == "neg")
    (leaf,) = graph.leaves
    assert len(graph.nodes) == 1
    assert (leaf.value.dtype, leaf.layout) == ("float32", Layout())
    assert leaf.value.size <= 4


@pytest.mark.parametrize(
    ("strategy", "arguments", "named"),
    [
        (op_graphs, {"min_ops": 0}, "min_ops=0"),
        (op_graphs, {"min_ops": "3"}, "min_ops='3'"),
        (op_graphs, {"min_ops": 3, "max_ops": 2}, "greater than max_ops"),
        (op_graphs, {"max_ops": 501}, "max_ops=501"),
        (op_graphs, {"max_rank": 7}, "max_rank=7"),
        (op_graphs, {"ops": "relu"}, "collection"),
        (op_graphs, {"ops": []}, "non-empty"),
        (op_graphs, {"ops": ["rellu"]}, "'rellu'"),
        (op_graphs, {"dtypes": ["uint64"]}, "'uint64'"),
        (op_graphs, {"ops": ["conv2d"], "max_rank": 2}, "no graph"),
        (op_graphs, {"ops": ["gelu"], "dtypes": ["int8"]}, "no graph"),
        (tensor_shapes, {"min_rank": 3, "max_rank": 2}, "greater than max_rank"),
        (layouts, {"rank": -1}, "rank=-1"),
    ],
)
def test_bad_arguments_are_refused_at_once(strategy, arguments, named):
    with pytest.raises(InvalidArgument, match=named):
        strategy(**arguments)


@quick
@given(tensor_shapes(min_rank=2, max_rank=3, allow_empty=False))
def test_shapes_keep_to_their_arguments(shape):
    assert 2 <= len(shape) <= 3
    assert 0 < math.prod(shape) <= 1 << 17


def test_shapes_reach_empty_and_long_axes():
    assert simplest(tensor_shapes(), lambda shape: 0 in shape) == (0,)
    assert simplest(tensor_shapes(), lambda shape: max(shape, default=0) > 32) == (33,)


@quick
@given(layouts(4))
def test_a_layout_keeps_the_values(layout):
    tensor = torch.arange(120.0).reshape(2, 3, 4, 5)
    assert torch.equal(aten.laid_out(tensor, layout), tensor)


def test_layouts_shrink_to_contiguous_and_reach_channels_last():
    assert simplest(layouts(), lambda layout: True) == Layout()
    assert simplest(layouts(), lambda layout: layout.order == (0, 2, 3, 1)).offset == 0
