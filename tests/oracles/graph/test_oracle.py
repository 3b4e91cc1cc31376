import math

import pytest
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch.ao.quantization.fx import _decomposed  # noqa: F401  (it defines the ops)

from benchmarks.false_alarms import batch_of_cases, first_failure
from benchmarks.honest import BACK_ENDS
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import COND, Block, Graph, Leaf, Node, Ref, Round
from parityfuzz.cases.verdict import Precision, Severity, Traits
from parityfuzz.ops import aten as calls
from parityfuzz.oracles.graph import has_undefined_behaviour, judge
from parityfuzz.oracles.graph.blindness import is_sampled
from tests.graphs import normal, symptoms, traced, verdict_on

aten = torch.ops.aten
X, W = normal(8, 64), normal(64, 8, seed=1)
OFFSET = X / 100 + 300
HALF = X.half()
TENTHS = torch.full((32769,), 0.1)


def one_by_one(x):
    return torch.tensor(x.numpy().cumsum(dtype="float32")[-1])


def centred(x):
    return (x - x.mean(-1, keepdim=True)) * (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()


# The graph, its inputs, and what the target computes instead.
HONEST = {
    "reciprocal": (lambda x: aten.div.Tensor(x, 3), [X], lambda x: x * (1 / 3)),
    "reassociation": (
        lambda x, y: aten.sub.Tensor(aten.add.Tensor(x, y), y),
        [X, OFFSET],
        lambda x, y: x,
    ),
    "half kept wide": (
        lambda x: aten.div.Tensor(aten.mul.Tensor(x, 1e5), 1e5),
        [HALF],
        lambda x: x,
    ),
    "tanh by sigmoid": (aten.tanh.default, [X * 1e-6], lambda x: 2 * (2 * x).sigmoid() - 1),
    "serial sum": (aten.sum.default, [TENTHS], one_by_one),
    "layer norm in parts": (
        lambda x: aten.layer_norm.default(x, [2]),
        [[300.12973, 300.64203]],
        centred,
    ),
    "a spread of values that a norm has shifted": (
        lambda x, *statistics: aten.var.correction(
            aten.batch_norm.default(x, None, *statistics, False, 0.5, 0.001, False), [0]
        ),
        [[[-0.0005461391], [-0.0014876091]], [-2.5], [-1.9392533], [0.598823]],
        lambda x, bias, mean, var: ((x - mean) / (var + 0.001).sqrt() + bias).var(0),
    ),
    "flushed denormals": (aten.neg.default, [[1e-40, 1.0]], lambda x: torch.tensor([0.0, -1.0])),
    "exp whose half is flushed": (aten.exp.default, [[-87.0]], torch.zeros_like),
    "floor at a whole number": (
        lambda x: aten.floor.default(aten.exp.default(aten.log.default(x))),
        [torch.arange(1.0, 200.0)],
        lambda x: x,
    ),
    "equality after rounding": (
        lambda x: aten.all.default(aten.eq.Tensor(aten.exp.default(aten.log.default(x)), x)),
        [X.abs()],
        lambda x: torch.tensor(True),
    ),
    "pole after cancellation": (
        lambda x: aten.log.default(
            aten.abs.default(aten.sub.Tensor(aten.tan.default(aten.atan.default(x)), x))
        ),
        [X],
        lambda x: torch.full_like(x, -math.inf),
    ),
    "sign of a computed zero": (
        lambda x: aten.reciprocal.default(aten.mul.Tensor(x, 0)),
        [[-1.0]],
        lambda x: torch.tensor([math.inf]),
    ),
    "order of ties": (
        lambda x: aten.sort.default(x)[1],
        [[2.0, 1.0, 1.0]],
        lambda x: torch.tensor([2, 1, 0]),
    ),
}
UNBOUNDED = ("equality after rounding", "pole after cancellation", "sign of a computed zero")
WRONG = {
    "tanh for exact gelu": (aten.gelu.default, [X], lambda x: F.gelu(x, approximate="tanh")),
    "half matmul": (aten.mm.default, [X, W], lambda x, w: x.half().float() @ w.half().float()),
    "one-pass variance": (
        lambda x: aten.var.correction(x, [1], correction=0),
        [OFFSET],
        lambda x: x.square().mean(1) - x.mean(1).square(),
    ),
    "dropped epsilon": (
        lambda x: aten.log.default(aten.add.Tensor(x, 1e-9)),
        [[1e-9, 1.0]],
        torch.log,
    ),
    "dropped tail": (
        aten.sum.default,
        [torch.cat([normal(32768), torch.ones(1)])],
        lambda x: x[:-1].sum(),
    ),
    "last bit in a copy": (aten.t.default, [X], lambda x: x.t().nextafter(torch.tensor(9.0))),
    "integers through floats": (
        lambda x: aten.add.Tensor(x, 1),
        [[2**24 + 2]],
        lambda x: (x.float() + 1).long(),
    ),
    "halves rounded up": (
        lambda x: aten.round.default(aten.add.Tensor(x, 1)),
        [[1.5, 2.5]],
        lambda x: (x + 1.5).floor(),
    ),
    "last of tied maxima": (aten.argmax.default, [[3.0, 3.0]], lambda x: torch.tensor(1)),
    "exp flushed too early": (aten.exp.default, [[-86.0]], torch.zeros_like),
    "one small element": (
        aten.exp.default,
        [[10.0, -10.0]],
        lambda x: x.exp() * torch.tensor([1.0, 1.001]),
    ),
}


def judged(function, inputs, instead):
    return verdict_on(traced(function, *inputs), instead(*map(torch.as_tensor, inputs)))


@pytest.mark.parametrize("name", HONEST)
def test_a_legitimate_rewrite_is_no_finding(name):
    function, inputs, instead = HONEST[name]
    tensors = [torch.as_tensor(values) for values in inputs]
    assert not torch.equal(function(*tensors), instead(*tensors))
    verdict = judged(*HONEST[name])
    assert verdict.failures == ()
    assert verdict.compared == (name not in UNBOUNDED)


@pytest.mark.parametrize("name", WRONG)
def test_a_subtle_bug_is_a_finding(name):
    assert symptoms(judged(*WRONG[name])) == ["wrong values"]


@pytest.mark.parametrize("name", ["rounded_from_float64", "reversed_sums", "last_bit_errors"])
def test_honest_back_ends_pass_drawn_graphs(name):
    graphs = [graph for seed in range(3) for graph in batch_of_cases(seed, size=6)]
    assert [graph for graph in graphs if first_failure(graph, BACK_ENDS[name])] == []


def test_a_loss_that_is_a_difference_of_distances_may_err_as_they_do():
    points = torch.tensor([[1.0], [-0.00077], [-6.4e-10]])
    graph = traced(lambda *points: aten.triplet_margin_loss.default(*points, 1e-6), *points)
    eager = aten.triplet_margin_loss.default(*points, 1e-6)
    assert not symptoms(verdict_on(graph, eager, trusts_eager=False))
    assert symptoms(verdict_on(graph, eager * 1.01, trusts_eager=False))


def test_each_kind_of_malformed_output_has_its_symptom():
    graph = traced(aten.relu.default, X)
    assert symptoms(verdict_on(graph, X.relu().t())) == ["wrong shape"]
    assert symptoms(verdict_on(graph, X.relu().double())) == ["wrong dtype"]
    assert symptoms(verdict_on(graph, X.relu(), X)) == ["wrong number of outputs"]


def test_a_nan_alone_ranks_below_wrong_finite_values():
    graph = traced(aten.relu.default, [math.nan, 1.0])
    (only_nan,) = verdict_on(graph, [0.0, 1.0]).failures
    (both,) = verdict_on(graph, [0.0, 2.0]).failures
    assert (only_nan.symptom, only_nan.severity) == ("NaN or infinity differs", Severity.NON_FINITE)
    assert (both.symptom, both.expected, both.seen) == ("wrong values", "[1] = 1", "[1] = 2")
    assert both.detail["difference"] == ["xx"]


def test_undefined_elements_are_masked_through_their_consumers_and_no_others():
    def function(x):
        whole = aten.to.dtype(x, torch.int32)
        return aten.sum.dim_IntList(aten.t.default(aten.mul.Tensor(whole, 2)), [0])

    graph = traced(function, [[1e20, 1.0], [2.0, 3.0]])
    assert has_undefined_behaviour(graph)
    assert verdict_on(graph, [77, 10]).passed
    counts = verdict_on(graph, [77, 10]).counts
    assert (counts["elements"], counts["masked"]) == (2, 1)
    assert (counts["elements:mul"], counts["masked:mul"]) == (4, 1)
    assert symptoms(verdict_on(graph, [77, 11])) == ["wrong values"]


def test_floats_summed_as_integers_are_masked_only_where_the_sum_overflows():
    def function(x):
        return aten.sum.dim_IntList(x, [1], dtype=torch.int32)

    graph = traced(function, [[2e9, 2e9], [2.5, 3.5]])
    saturated = 2**31 - 1
    assert verdict_on(graph, torch.tensor([saturated, 5], dtype=torch.int32)).passed
    assert not verdict_on(graph, torch.tensor([saturated, 6], dtype=torch.int32)).passed


def test_an_infinity_times_factors_that_can_underflow_is_masked_and_no_other():
    graph = traced(lambda x: aten.cumprod.default(x, 0), [math.inf, 1e-30, 1e-30])
    assert verdict_on(graph, [math.inf, math.inf, math.nan]).passed  # inf * (1e-30 * 1e-30)
    assert not verdict_on(graph, [math.inf, math.nan, math.nan]).passed


def test_a_target_that_holds_float16_may_round_the_scalar_of_a_comparison():
    graph = traced(lambda x: aten.lt.Scalar(x, 1.000005), [1.0, 0.5])
    in_half = {"dtypes": {"float32": "float16"}}
    assert verdict_on(graph, [False, True], **in_half).passed
    assert not verdict_on(graph, [True, False], **in_half).passed
    assert not verdict_on(graph, [False, True]).passed


def test_a_target_that_holds_float16_may_overflow_on_an_integer_that_it_promotes():
    graph = traced(aten.div.Tensor, [34, 34], [312750, 17])
    in_half = {"dtypes": {"float32": "float16"}}
    assert verdict_on(graph, [0.0, 2.0], **in_half).passed
    assert not verdict_on(graph, [0.0, 3.0], **in_half).passed
    assert not verdict_on(graph, [0.0, 2.0]).passed


def test_a_scatter_into_overlapping_windows_is_masked_and_into_separate_ones_is_not():
    def scattered(step):
        return traced(
            lambda x, new: aten.slice_scatter.default(aten.unfold.default(x, 0, 2, step), new),
            [0.0] * (2 + step),
            [[1.0, 2.0], [3.0, 4.0]],
        )

    assert verdict_on(scattered(1), [[1.0, 2.0], [3.0, 4.0]]).inconclusive
    assert symptoms(verdict_on(scattered(3), [[1.0, 3.0], [3.0, 4.0]])) == ["wrong values"]


def test_each_op_on_a_denormal_may_round_by_one_step():
    half = torch.float16
    graph = traced(
        lambda x, y: aten.sin.default(aten.mul.Tensor(x, y)),
        torch.tensor([6e-7], dtype=half),
        torch.tensor([-0.055], dtype=half),
    )
    assert verdict_on(graph, torch.tensor([-(2.0**-23)], dtype=half)).passed
    assert not verdict_on(graph, torch.tensor([-(2.0**-19)], dtype=half)).passed


def test_only_the_element_that_is_scattered_to_twice_is_masked():
    graph = traced(
        lambda x, i, s: aten.scatter.src(x, 0, i, s), [0.0, 0.0], [0, 0, 1], [1.0, 2.0, 3.0]
    )
    assert verdict_on(graph, [1.0, 3.0]).passed
    assert symptoms(verdict_on(graph, [1.0, 2.0])) == ["wrong values"]


def test_a_write_reaches_every_alias_with_its_tolerance():
    def function(x):
        copy = aten.clone.default(x)
        aten.exp_.default(aten.select.int(copy, 0, 1))
        return copy

    graph, e = traced(function, [1.0, 1.0]), math.e
    assert verdict_on(graph, [1.0, e * (1 + 8e-7)]).passed
    assert symptoms(verdict_on(graph, [1.0, 1.0])) == ["wrong values"]
    assert symptoms(verdict_on(graph, [1 + 8e-7, e])) == ["wrong values"]


def test_a_clobbered_input_is_a_finding():
    graph = traced(aten.neg.default, [1.0])
    negated = calls.arrays(torch.tensor([-1.0]))
    verdict = judge(graph, (Round(negated, negated),), Traits())
    assert symptoms(verdict) == ["wrong input after the run"]


def with_rerun(graph, values):
    return replace(graph, leaves=(replace(graph.leaves[0], reruns=(Array.of(values),)),))


def test_state_that_leaks_into_a_later_run_is_a_finding():
    graph = with_rerun(traced(aten.neg.default, [1.0]), torch.tensor([2.0]))
    first, second = (Round(calls.arrays(torch.tensor([value]))) for value in (-1.0, -2.0))
    assert judge(graph, (first, second, first), Traits()).passed
    (failure,) = judge(graph, (first, second, second), Traits()).failures
    assert "in run 3" in failure.message


def test_a_round_that_torch_rejects_is_not_compared():
    graph = with_rerun(traced(lambda x: aten.floor_divide.default(x, x), [4]), torch.tensor([0]))
    one, junk = (Round(calls.arrays(torch.tensor([value]))) for value in (1, 9))
    assert judge(graph, (one, junk, one), Traits()).passed
    assert not judge(
        replace(graph, leaves=(replace(graph.leaves[0], value=Array.of([0]), reruns=()),)),
        (junk,),
        Traits(),
    ).compared


@pytest.mark.parametrize(("threshold", "found"), [(3.0, []), (2.0, ["wrong values"])])
def test_either_branch_will_do_only_where_rounding_decides(threshold, found):
    graph = traced(lambda x: aten.ge.Scalar(aten.exp.default(aten.log.default(x)), threshold), 3.0)
    arms = [
        Block(("p0",), (Node(op, {"self": Ref("p0")}, ("v8",)),), ("v8",))
        for op in ("neg.default", "square.default")
    ]
    arguments = {"pred": Ref(graph.outputs[0]), "operands": (Ref("x0"),)}
    graph = Graph(
        graph.leaves, (*graph.nodes, Node(COND, arguments, ("v9",), tuple(arms))), ("v9",)
    )
    assert verdict_on(graph, -3.0).passed
    assert symptoms(verdict_on(graph, 9.0)) == found


def test_a_declared_precision_holds_for_its_op_only():
    graph, rough = traced(aten.gelu.default, X), F.gelu(X, approximate="tanh")
    assert verdict_on(graph, rough, absolute={"gelu": 1e-3}).passed
    assert not verdict_on(graph, rough, absolute={"silu": 1e-3}).passed
    product = traced(aten.mm.default, X, W)
    assert verdict_on(product, (X.half() @ W.half()).float(), relative=1e-3).passed
    assert not verdict_on(product, X @ W * 1.1, relative=1e-3).passed


def test_an_option_brings_its_precision_also_by_default():
    graph = traced(aten.exp.default, X)
    observation = (Round(calls.arrays(X.exp() * 1.0005)),)
    traits = Traits(options={"opt": ("O2", "O0")}, option_precision={"opt=O2": Precision(1e-3)})
    assert judge(graph, observation, traits).passed
    assert not judge(replace(graph, options={"opt": "O0"}), observation, traits).passed


def test_declared_narrowing_masks_only_what_does_not_fit():
    graph = traced(lambda x: aten.add.Tensor(x, 1), [2**40, 5])
    narrow = {"dtypes": {"int64": "int32"}}
    assert verdict_on(graph, torch.tensor([1, 6], dtype=torch.int32), **narrow).passed
    assert not verdict_on(graph, torch.tensor([1, 7], dtype=torch.int32), **narrow).passed


@pytest.mark.parametrize(
    "function",
    [
        aten.special_i0e.default,
        lambda x: aten.cdist.default(x, aten.flip.default(x, [1])),
        lambda x: aten.abs.default(aten.fft_rfft.default(x)),
        lambda x: aten.masked_select.default(x, aten.gt.Scalar(x, 0)),
        lambda x: aten.view_as_real.default(aten.polar.default(aten.abs.default(x), x)),
    ],
)
def test_ops_that_the_generator_never_draws_are_judged(function):
    graph = traced(function, X)
    assert verdict_on(graph, function(X.double()).float()).passed
    assert not verdict_on(graph, function(X) * 1.01).passed


def test_the_error_of_one_is_for_the_ops_that_a_target_names_or_else_the_usual_ones():
    small = X * 1e-6
    graph, by_sigmoid = traced(aten.tanh.default, small), 2 * (2 * small).sigmoid() - 1
    assert verdict_on(graph, by_sigmoid).passed
    assert verdict_on(graph, by_sigmoid, error_of_one=("tanh",)).passed
    assert not verdict_on(graph, by_sigmoid, error_of_one=("sigmoid",)).passed
    assert not verdict_on(graph, small + 1e-5, error_of_one=("tanh",)).passed


def test_an_op_that_is_defined_by_a_sum_with_one_has_that_error_on_every_target():
    x = torch.linspace(-6, -4, 50)
    by_definition = x / 2 * (1 + (x / math.sqrt(2)).erf())
    assert verdict_on(traced(aten.gelu.default, x), by_definition, error_of_one=()).passed


def test_an_option_that_names_no_error_of_one_keeps_the_targets_own():
    graph = traced(aten.tanh.default, [1e-8])
    options = {"options": {"opt": ("O2",)}, "option_precision": {"opt=O2": Precision(1e-3)}}
    zero = (Round(calls.arrays(torch.zeros(1))),)
    assert judge(graph, zero, Traits(**options)).passed
    assert not judge(graph, zero, Traits(Precision(error_of_one=()), **options)).passed


def test_a_factor_inside_an_op_may_underflow_without_the_error_of_one():
    graph = traced(aten.mish.default, [-88.0, -80.0])
    right = F.mish(torch.tensor(-80.0))
    assert verdict_on(graph, [0.0, right], error_of_one=()).passed
    assert not verdict_on(graph, [0.0, 0.0], error_of_one=()).passed


def test_the_sample_of_the_masked_share_thins_out_but_never_ends():
    graphs = [Graph((Leaf("x0", Array("int16", (), n.to_bytes(2))),), (), ()) for n in range(4096)]
    early, late = (sum(is_sampled(one, 32, judged) for one in graphs) for judged in (1, 10**9))
    assert (early, late) == (4096 // 64, 4096 // 512)


def test_a_declared_absolute_error_is_at_least_a_rounding_of_one_in_16_bits():
    x = torch.tensor([-0.005], dtype=torch.float16)
    graph, seen = traced(aten.expm1.default, x), x.exp() - 1
    assert verdict_on(graph, seen, absolute={"expm1": 2.0**-23}).passed
    assert verdict_on(graph, seen).failures
    wide = traced(aten.expm1.default, [1e-9])
    assert verdict_on(wide, [2e-8], absolute={"expm1": 1e-12}).failures


def test_a_target_may_declare_that_it_quantizes_from_the_ends_of_the_range():
    ops, grid = torch.ops.quantized_decomposed, (0.25, 0, -128, 127, torch.int8)
    graph = traced(
        lambda x: ops.dequantize_per_tensor.default(
            ops.quantize_per_tensor.default(x, *grid), *grid
        ),
        [-1.3749999, 0.0],
    )
    declared = dict.fromkeys(("quantize_per_tensor", "dequantize_per_tensor"), 2.0**-22)
    for near in [-1.5, 0.0], [-1.25, 1e-5]:
        assert verdict_on(graph, near).failures
        assert verdict_on(graph, near, per_op=declared).passed
    assert verdict_on(graph, [-1.25, 0.001], per_op=declared).failures
