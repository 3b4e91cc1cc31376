"""Leeway has a size: every honest outcome passes, and a value far from all of them does not."""

import math
import runpy

import pytest
import torch
import torch.nn.functional as F

from parityfuzz.cases.graph import COND, Block, Graph, Node, Ref, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten as calls
from parityfuzz.oracles.graph import expectation, has_undefined_behaviour, judge
from tests.graphs import normal, symptoms, traced, verdict_on

aten = torch.ops.aten


def blurred(x):
    """`x`, give or take a few roundings."""
    return aten.exp.default(aten.log.default(x))


def is_three_or_more(x):
    return aten.ge.Scalar(blurred(x), 3)


def whole(x):
    return aten.to.dtype(blurred(x), torch.int64)


# The graph, its inputs, the outcomes that pass, and those that fail.
BOUNDED = {
    "cancellation": (
        lambda x: aten.sub.Tensor(aten.add.Tensor(x, 2e5), 2e5),
        [[0.01]],
        [[0.0], [0.03]],
        [[5.0], [1e30], [math.nan]],
    ),
    "floor": (lambda x: aten.floor.default(blurred(x)), [[3.0]], [[2.0], [3.0]], [[6.0], [-1.0]]),
    "what follows floor": (
        lambda x: aten.exp.default(aten.floor.default(blurred(x))),
        [[3.0, 3.5]],
        [[math.e**2, math.e**3], [math.e**3, math.e**3]],
        [[100.0, math.e**3], [math.e**3, math.e**2]],
    ),
    "a norm of order 0": (
        lambda x: aten.linalg_vector_norm.default(aten.sub.Tensor(blurred(x), 3), 0),
        [[3.0, 5.0, 7.0]],
        [2.0, 3.0],
        [7.0],
    ),
    "the clamp of logit": (
        lambda x: aten.exp.default(aten.logit.default(x, 1e-6)),
        [[1.0, 0.5]],
        [[1e6, 1.0], [9.9e5, 1.0]],
        [[5e5, 1.0], [1e6, 1.01]],
    ),
    "cast": (lambda x: aten.mul.Tensor(whole(x), 10), [[3.0]], [[20], [30]], [[60], [12345]]),
    "where": (
        lambda x, y: aten.where.self(is_three_or_more(x), x, y),
        [[3.0, 4.0], [5.0, 5.0]],
        [[3.0, 4.0], [5.0, 4.0]],
        [[12.0, 4.0], [3.0, 5.0], [math.nan, 4.0]],
    ),
    "where between equals": (
        lambda x: aten.where.self(is_three_or_more(x), x, x),
        [[3.0]],
        [[3.0]],
        [[3.001]],
    ),
    "count": (
        lambda x: aten.sum.default(is_three_or_more(x)),
        [[3.0, 3.0, *[4.0] * 20]],
        [20, 21, 22],
        [10, 30],
    ),
    "any beside a certain one": (
        lambda x: aten.any.default(is_three_or_more(x)),
        [[3.0, 4.0]],
        [True],
        [False],
    ),
    "argmax": (lambda x: aten.argmax.default(blurred(x)), [[3.0, 1.0, 3.0]], [0, 2], [12345]),
    "gather": (
        lambda x, table: aten.index_select.default(table, 0, whole(x)),
        [[3.0, 1.5], [10.0, 11.0, 12.0, 13.0]],
        [[12.0, 11.0], [13.0, 11.0]],
        [[30.0, 11.0], [12.0, 12.0]],
    ),
    "floor_divide": (
        lambda x: aten.floor_divide.default(blurred(x), 1.5),
        [[30.0]],
        [[19.0], [20.0]],
        [[25.0]],
    ),
    "remainder": (
        lambda x: aten.remainder.Scalar(blurred(x), 1.5),
        [[30.0]],
        [[0.0], [1.499998]],
        [[30.0]],
    ),
    "a square, which torch computes as a power": (
        lambda x: aten.ceil.default(aten.square.default(x)),
        [[3.0]],
        [[9.0], [10.0]],
        [[12.0]],
    ),
    "round to decimals": (
        lambda x: aten.round.decimals(x, decimals=1),
        [[0.25]],
        [[0.2], [0.3]],
        [[1.0]],
    ),
    "unsorted topk": (
        lambda x: aten.topk.default(x, 3, sorted=False)[0],
        [[1.0, 5.0, 3.0, 4.0, 5.0]],
        [[4.0, 5.0, 5.0], [5.0, 4.0, 5.0]],
        [[4.0, 4.0, 5.0], [5.0, 5.0, 3.0], [5.0, 5.0, math.nan]],
    ),
    "indices of an unsorted topk": (
        lambda x: aten.topk.default(x, 2, 0, False, False)[1],
        [[[1.0, 7.0], [5.0, 7.0], [3.0, 7.0]]],
        [[[0, 1], [2, 2]], [[2, 1], [0, 0]]],
        [[[0, 0], [1, 1]], [[0, 0], [0, 1]], [[0, 9], [2, 1]]],
    ),
    "what follows an unsorted topk": (
        lambda x: aten.neg.default(aten.topk.default(x, 2, sorted=False)[0]),
        [[1.0, 5.0, 4.0]],
        [[-4.0, -5.0], [-5.0, -4.0]],
        [[-1.0, -5.0]],
    ),
    "double scatter": (
        lambda x, index, new: aten.scatter.src(x, 0, index, new),
        [[0.0, 0.0, 9.0], [0, 0, 0, 1], [1.0, 5.0, math.nan, 3.0, 8.0]],
        [[1.0, 3.0, 9.0], [5.0, 3.0, 9.0], [math.nan, 3.0, 9.0]],
        [[0.0, 3.0, 9.0], [2.0, 3.0, 9.0], [1.0, 0.0, 9.0], [1.0, 3.0, 0.0]],
    ),
    "double index_put": (
        lambda x, index, new: aten.index_put.default(x, [index], new),
        [[[0, 0], [0, 0]], [-1, 1], [[1], [5]]],
        [[[0, 0], [1, 1]], [[0, 0], [5, 1]]],
        [[[0, 0], [6, 6]], [[1, 1], [5, 5]]],
    ),
    "what follows a double index_copy": (
        lambda x, index, new: aten.neg.default(aten.index_copy.default(x, 0, index, new)),
        [[0.0, 7.0], [0, 0], [4.0, 5.0]],
        [[-4.0, -7.0], [-5.0, -7.0]],
        [[-9.0, -7.0], [-4.0, -6.0]],
    ),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_honest_outcomes_pass_and_others_fail(name):
    function, inputs, honest, wrong = BOUNDED[name]
    graph = traced(function, *inputs)
    assert [seen for seen in honest if not verdict_on(graph, seen).passed] == []
    assert [seen for seen in wrong if not verdict_on(graph, seen).failures] == []


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: aten.logit.default(x, 1e-6), [1.0]),
        (lambda x: aten.linalg_vector_norm.default(aten.log_softmax.int(x, 0), 0), [110.0, 130.0]),
    ],
)
def test_eager_torchs_side_of_a_flip_passes_without_its_allowance(function, x):
    seen = function(torch.tensor(x))
    assert verdict_on(traced(function, x), seen, trusts_eager=False).passed


@pytest.mark.parametrize("name", BOUNDED)
def test_the_reproducer_fails_on_just_what_the_oracle_fails_on(name, tmp_path):
    function, inputs, honest, wrong = BOUNDED[name]
    graph = traced(function, *inputs)
    (failure,) = verdict_on(graph, wrong[0]).failures
    part = "def compile_model(model, inputs):\n    return lambda *_: torch.as_tensor(SEEN)\n"
    script = tmp_path / "repro.py"
    script.write_bytes(FAMILY.repro(graph, failure, Traits(), part)["repro.py"])
    for seen in honest:
        runpy.run_path(script, {"SEEN": seen})
    for seen in wrong:
        with pytest.raises(AssertionError):
            runpy.run_path(script, {"SEEN": seen})


def test_a_cond_that_rounding_decides_gives_either_branch_and_nothing_far_off():
    graph = traced(is_three_or_more, 3.0)
    arms = [
        Block(("p0",), (Node(op, {"self": Ref("p0")}, ("v8",)),), ("v8",))
        for op in ("neg.default", "square.default")
    ]
    arguments = {"pred": Ref(graph.outputs[0]), "operands": (Ref("x0"),)}
    nodes = (*graph.nodes, Node(COND, arguments, ("v9",), tuple(arms)))
    graph = Graph(graph.leaves, nodes, ("v9",))
    assert [verdict_on(graph, seen).passed for seen in (-3.0, 9.0, 99.0)] == [True, True, False]


@pytest.mark.parametrize("first", [aten.alias.default, blurred])
def test_each_value_of_an_unsorted_topk_is_the_one_at_its_index(first, tmp_path):
    graph = traced(lambda x: aten.topk.default(first(x), 2, sorted=False), [1.0, 5.0, 4.0])
    honest, wrong = [([5.0, 4.0], [1, 2]), ([4.0, 5.0], [2, 1])], [([4.0, 5.0], [1, 2])]
    wrong.append(([5.0, 4.0], [2, 1]))
    assert [verdict_on(graph, *seen).passed for seen in honest + wrong] == [1, 1, 0, 0]
    (failure,) = verdict_on(graph, *wrong[0]).failures
    part = "def compile_model(model, inputs):\n    return lambda *_: [*map(torch.tensor, SEEN)]\n"
    script = tmp_path / "repro.py"
    script.write_bytes(FAMILY.repro(graph, failure, Traits(), part)["repro.py"])
    for seen in honest:
        runpy.run_path(script, {"SEEN": seen})
    for seen in wrong:
        with pytest.raises(AssertionError):
            runpy.run_path(script, {"SEEN": seen})


def test_a_write_into_an_unsorted_topk_ends_its_set():
    def function(x):
        values = aten.topk.default(x, 2, sorted=False)[0]
        aten.neg_.default(aten.alias.default(values))
        return values

    assert verdict_on(traced(function, [1.0, 5.0, 4.0]), [-4.0, -5.0]).passed


@pytest.mark.parametrize(
    ("function", "seen"),
    [
        (lambda x: aten.reciprocal.default(aten.sub.Tensor(blurred(x), x)), [1e30]),
        (lambda x: aten.tan.default(aten.mul.Tensor(blurred(x), math.pi / 6)), [1e30]),
        (lambda x: aten.bitwise_xor.Scalar(whole(x), 64), [12345]),
        (lambda x: aten.where.ScalarOther(is_three_or_more(x), x, math.inf), [7.0]),
    ],
)
@pytest.mark.parametrize("measure", [False, True])
def test_a_case_without_any_bound_is_inconclusive(function, seen, measure):
    observation = (Round(calls.arrays(torch.tensor(seen))),)
    verdict = judge(traced(function, [3.0]), observation, Traits(), measure)
    assert (verdict.inconclusive, verdict.failures) == ("every output element is masked", ())


def quantized_net(x, *weights, scale=0.02, convolve=aten.conv2d.default):
    for weight in weights:
        x = aten.relu.default(convolve(x, weight, None, [1, 1], [1, 1]))
        steps = aten.clamp.default(aten.round.default(aten.div.Tensor(x, scale)), -128, 127)
        x = aten.mul.Tensor(steps, scale)
    return x, aten.sum.dim_IntList(x, [2, 3])


def rougher(seed):
    return lambda x, *rest: F.conv2d(x, *rest) + normal(*x.shape, seed=seed) * 1e-6


def test_a_quantized_model_is_judged():
    inputs = [normal(1, 8, 16, 16), *(normal(8, 8, 3, 3, seed=n) / 6 for n in range(1, 7))]
    graph = traced(quantized_net, *inputs)
    image, sums = quantized_net(*inputs, convolve=rougher(9))
    verdict = verdict_on(graph, image, sums)
    assert verdict.passed
    assert verdict.counts["masked"] == 0
    assert symptoms(verdict_on(graph, image, sums / 256)) == ["wrong values"]
    assert symptoms(verdict_on(graph, image + 12345, sums)) == ["wrong values"]


@pytest.mark.slow
def test_a_deep_quantized_model_raises_no_alarm_with_the_few_replicas_of_a_large_one(monkeypatch):
    monkeypatch.setattr(expectation, "_MODEL_ELEMENTS", 0)
    weights = [normal(16, 16, 3, 3, seed=n) / 8.5 for n in range(1, 21)]
    inputs = [normal(1, 16, 32, 32), *weights]
    graph = traced(lambda *given: quantized_net(*given, scale=0.03), *inputs)
    *_, (expected, _) = expectation.expectations(graph, 0, graph.outputs, Precision())
    assert not expected.masked.any()
    for seed in range(40):
        image, _ = quantized_net(*inputs, scale=0.03, convolve=rougher(seed))
        assert not expected.wrong(image).any()


def test_equal_values_may_flip_together_while_the_others_stay():
    def function(x):
        steps = aten.floor.default(aten.sigmoid.default(x))
        return aten.sub.Tensor(*map(aten.sum.default, aten.chunk.default(steps, 2)))

    graph = traced(function, [-50.0] * 400 + [50.0] * 400)  # 400 zeros, less 400 ones
    assert verdict_on(graph, 0.0).passed  # a sigmoid that never quite reaches 1
    assert not verdict_on(graph, 12345.0).passed


def test_neighbours_may_flip_together():
    def function(x):
        steps = aten.floor.default(blurred(x))
        return aten.sub.Tensor(*map(aten.sum.default, aten.chunk.default(steps, 2)))

    graph = traced(function, [3.0] * 512)
    assert verdict_on(graph, 256.0).passed  # as where two loops use different code
    assert not verdict_on(graph, 12345.0).passed


@pytest.mark.parametrize(("order", "is_open"), [(math.inf, True), (-math.inf, True), (2, False)])
def test_nan_is_as_open_in_a_norm_of_infinite_order_as_in_a_maximum(order, is_open):
    rows = [[math.nan, 2.0], [0.0, 0.0]]
    graph = traced(lambda x: aten.linalg_vector_norm.default(x, order, [1]), rows)
    assert verdict_on(graph, [2.0, 0.0], open_for_nan=("amax", "amin")).passed == is_open
    assert verdict_on(graph, [2.0, 0.0]).failures


def test_a_scalar_too_small_for_the_declared_dtype_loses_its_digits():
    graph = traced(lambda x: aten.mul.Tensor(x, 1e-7), [20000.0])
    halved = {"relative": 2.0**-10, "dtypes": {"float32": "float16"}}
    assert verdict_on(graph, [20000 * 2.0**-23], **halved).passed
    assert verdict_on(graph, [0.004], **halved).failures
    assert verdict_on(graph, [20000 * 2.0**-23], relative=2.0**-10).failures


@pytest.mark.parametrize("op", [aten.sum.dim_IntList, aten.mean.dim])
def test_integers_that_are_summed_as_floats_may_be_summed_in_any_order(op):
    """From the left the sum is exact. Where 1 is added to 2^24 first, float32 loses it."""
    terms = torch.tensor([2**24, -(2**24), 1])
    graph = traced(lambda x: op(x, [0], True, dtype=torch.float32), terms)
    assert verdict_on(graph, [0.0]).passed
    assert verdict_on(graph, [2000.0]).failures


def test_a_resize_whose_scale_contradicts_its_size_is_undefined():
    def by(scale):
        x = torch.ones(1, 1, 2)
        return traced(lambda x: aten.upsample_linear1d.default(x, [4], False, scale), x)

    assert has_undefined_behaviour(by(0.5))
    assert not has_undefined_behaviour(by(2.0))


def test_a_write_to_some_columns_may_read_the_others():
    def function(x):
        return aten.add_.Tensor(*aten.split.Tensor(aten.clone.default(x), 2, 1)[:2])

    assert not has_undefined_behaviour(traced(function, normal(5, 6)))
