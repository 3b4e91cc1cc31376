"""Only an experiment may discard a failure as known."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.siblings import siblings
from parityfuzz.cases.base import replace
from parityfuzz.cases.verdict import Verdict
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.triage.causes import causes_of
from tests.graphs import normal, traced
from tests.hunts import Hunt

aten = torch.ops.aten
X, IMAGE, MATRIX = normal(4, 5), normal(2, 3, 6, 6), normal(5, 5, seed=1)


def hunt_that_knows(first, example, *others, is_traced=True):
    hunt = Hunt(siblings.adapter(first), is_traced)
    assert hunt.entry(example)
    hunt.adapter = siblings.adapter(*others, first)
    return hunt


@pytest.mark.parametrize(
    ("first", "example", "corner"),
    [
        (
            siblings.addmm_ignores_beta,
            traced(lambda x, w: aten.addmm.default(x, x, w, beta=2), X, MATRIX),
            traced(lambda x, w: aten.addmm.default(x, x, w, alpha=3), X, MATRIX),
        ),
        (
            siblings.layer_norm_is_slightly_off,
            traced(lambda x: aten.layer_norm.default(x, [5]), X),
            traced(lambda x, w: aten.layer_norm.default(x, [6, 6], w), IMAGE, normal(6, 6)),
        ),
        (
            siblings.leaky_relu_ignores_its_slope,
            traced(lambda x: aten.leaky_relu.default(x, 0.2), X),
            traced(lambda x: aten.leaky_relu.default(x, -0.5), X),
        ),
        (
            siblings.sigmoid_is_a_little_high,
            traced(aten.sigmoid.default, X),
            traced(aten.sigmoid.default, IMAGE),
        ),
        (
            siblings.var_ignores_correction,
            traced(lambda x: aten.var.dim(x, [1]), X),
            traced(lambda x: aten.var.dim(x, [1], keepdim=True), X),
        ),
        (
            siblings.pad_ignores_its_value,
            traced(lambda x: aten.constant_pad_nd.default(x, [1, 0], 2.0), X),
            traced(lambda x: aten.constant_pad_nd.default(x, [1, 0, 0, 2]), X),
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_second_bug_is_told_by_its_manner_or_its_cure_without_any_trace(first, example, corner):
    hunt = hunt_that_knows(first, example, (siblings.FOUR | siblings.TEN)[first], is_traced=False)
    assert hunt.entry(corner)
    assert hunt.entry(corner) is None
    assert hunt.entry(example) is None


def test_a_second_bug_with_no_manner_or_cure_of_its_own_is_told_by_its_place():
    first, second = siblings.cumsum_is_exclusive, siblings.cumsum_on_a_negative_dim_runs_backwards
    example, corner = (traced(lambda x, dim=dim: aten.cumsum.default(x, dim), X) for dim in (0, -1))
    hunt = hunt_that_knows(first, example, second)
    assert hunt.entry(corner)
    assert [one.places[0].function for one in hunt.witnesses] == [first.__name__, second.__name__]
    assert hunt.entry(corner) is None
    assert hunt.entry(example) is None


def test_a_bug_that_unrelated_ops_show_is_one_bug_although_some_ops_hide_it():
    def saturates(call):
        if call.x.dtype == torch.int8 and call.op in ("abs", "neg", "mul", "add"):
            return call.again(x=call.x.int()).clamp(-128, 127).to(torch.int8)
        return None

    lowest = torch.tensor([-128, 1], dtype=torch.int8)
    hunt = Hunt(siblings.adapter(saturates), is_traced=False)
    assert hunt.entry(traced(aten.abs.default, lowest))
    assert hunt.entry(traced(aten.neg.default, lowest)) is None


def test_a_fusion_that_takes_swapped_operands_is_another_bug_but_a_swapped_product_is_not():
    def norm(order, exponent, gain_first=False):
        def model(x, gain):
            centred = aten.sub.Tensor(*(x, aten.mean.dim(x, [1], True))[::order])
            spread = aten.mean.dim(aten.pow.Tensor_Scalar(centred, exponent), [1], True)
            normed = aten.div.Tensor(centred, spread)
            return aten.mul.Tensor(*(normed, gain)[:: -1 if gain_first else 1])

        return traced(model, X, normal(5, seed=2))

    def ops_of(module):
        return [node.target for node in torch.fx.symbolic_trace(module).graph.nodes][2:]

    usual = to_module(norm(1, 2))

    def fuses_any_such_chain(module, inputs):
        is_chain = [x.shape for x in inputs] == [(4, 5), (5,)]
        return (usual if is_chain and ops_of(module) == ops_of(usual) else module)(*inputs)

    hunt = Hunt(fuses_any_such_chain, is_traced=False)
    assert hunt.entry(norm(1, 4))
    assert hunt.entry(norm(1, 4, gain_first=True)) is None
    assert hunt.entry(norm(-1, 2))


def test_a_known_failure_takes_four_calls_and_the_rest_of_its_graph_is_still_judged():
    def model(x):
        return aten.tril.default(aten.leaky_relu.default(aten.sin.default(x), 0.5), 1)

    first = siblings.leaky_relu_ignores_its_slope
    hunt = hunt_that_knows(first, traced(lambda x: aten.leaky_relu.default(x, 0.2), X))
    graph = traced(model, X)
    failure, hunt.calls = hunt.failure(graph), 0
    assert hunt.known.recognise(graph, failure).left is None
    assert hunt.calls == 4
    hunt.adapter = siblings.adapter(first, siblings.tril_ignores_diagonal)
    left, _ = hunt.known.recognise(graph, hunt.failure(graph)).left
    assert FAMILY.ops(left) == ("sin", "tril")


def test_a_known_error_may_be_worded_by_whichever_op_reads_its_result():
    def adapter(module, inputs):
        names = {
            node.target.__name__ for node in make_fx(module)(*inputs).graph.nodes if node.args[1:]
        }
        if "tril.default" in names:
            raise IndexError("a second bug")
        if "cumsum.default" in names:
            raise IndexError("a bad operand" if "mul.Tensor" in names else "a bad output")
        return module(*inputs)

    def summed(x):
        return aten.cumsum.default(x, 0)

    hunt = Hunt(adapter, is_traced=False)
    assert hunt.entry(traced(summed, X))
    assert hunt.entry(traced(lambda x: aten.mul.Tensor(summed(x), x), X)) is None
    assert hunt.entry(traced(lambda x: aten.tril.default(summed(x), 1), X))


def test_the_facts_of_two_nodes_do_not_add_up_to_a_trigger():
    graph = traced(lambda x: aten.sum.dim_IntList(aten.softmax.int(x, -1), [0]), X)
    assert FAMILY.facts(graph) >= {"op: sum", ".dim: negative"}
    assert not any(
        facts >= {"op: sum", ".dim: negative"} for facts in causes_of(FAMILY).situations(graph)
    )


def test_a_cause_is_wrong_in_the_same_manner_at_any_size():
    hunt = Hunt(siblings.adapter(siblings.conv3d_is_doubled))
    _, trigger = hunt.entry(
        traced(aten.conv3d.default, normal(1, 2, 3, 3, 3), normal(2, 2, 2, 2, 2))
    )
    assert hunt.witnesses[0].manners == ("times 2",)
    conv2d = traced(aten.conv2d.default, IMAGE, normal(2, 3, 2, 2))
    assert not any(facts >= trigger for facts in causes_of(FAMILY).situations(conv2d))


def test_a_flag_that_has_no_default_can_be_a_cure():
    def ignores_the_flag(call):
        return call.again(align_corners=False) if call.op == "upsample_bilinear2d" else None

    hunt = Hunt(siblings.adapter(ignores_the_flag))
    assert hunt.entry(traced(lambda x: aten.upsample_bilinear2d.default(x, [9, 9], True), IMAGE))
    assert ".align_corners: given" in hunt.witnesses[0].cures


def test_a_failure_that_needs_a_condition_is_not_a_known_one_that_needs_none():
    example = traced(aten.sigmoid.default, X)
    hunt = hunt_that_knows(siblings.sigmoid_is_a_little_high, example, is_traced=False)
    threaded = replace(example, options={"threads": 4})
    assert hunt.known.explains(threaded, hunt.failure(threaded))
    wrong = hunt.verdict
    hunt.verdict = lambda graph: wrong(graph) if graph.options else Verdict()
    assert not hunt.known.explains(threaded, hunt.failure(threaded))
