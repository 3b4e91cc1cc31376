from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from msgspec.structs import replace

from benchmarks.causes import lowering
from benchmarks.false_alarms import batch_of_cases
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Layout, Size
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.families.graph import FAMILY
from parityfuzz.oracles.graph import has_undefined_behaviour
from tests.graphs import normal, traced
from tests.hunts import Hunt

aten = torch.ops.aten


def elements(graph):
    return sum(leaf.value.size for leaf in graph.leaves)


def amid_other_ops(function):
    def model(x, *others):
        inner = function(aten.mul.Tensor(aten.tanh.default(x), 2.5), *others)
        return aten.cumsum.default(aten.sin.default(inner), 0), aten.exp.default(x)

    return model


def test_one_guilty_op_is_found_in_few_calls():
    hunt = Hunt(lowering.everything)
    graph = traced(amid_other_ops(aten.gelu.default), normal(5, 33, 7))
    small = FAMILY.reduce(graph, hunt.failure(graph), hunt.failure, hunt.known)
    assert (FAMILY.ops(small), elements(small)) == (("gelu",), 1)
    assert hunt.calls <= 16


def test_reducing_stops_soon_after_the_budget_is_spent():
    graph = next(batch_of_cases(0, size=60))
    asked = []
    crash = Failure("crash", "run", "SIGABRT", Severity.CRASH)
    assert FAMILY.reduce(graph, crash, asked.append) == graph
    assert len(asked) <= 6


def test_a_fusion_bug_keeps_both_ops_and_their_edge():
    fused = amid_other_ops(lambda x, w: aten.relu.default(aten.conv2d.default(x, w, None, [2, 1])))
    small, trigger = Hunt(lowering.everything).entry(
        traced(fused, normal(2, 3, 9, 9), normal(4, 3, 3, 3))
    )
    assert FAMILY.ops(small) == ("conv2d", "relu")
    assert elements(small) <= 4
    assert {"from op: convolution", "op: relu"} <= trigger


def test_one_cause_in_many_ops_gives_one_entry():
    hunt, x = Hunt(lowering.everything), torch.arange(12.0).reshape(3, 4)
    _, trigger = hunt.entry(traced(lambda x: aten.amax.default(x, [0, 1]), x))
    assert trigger == {"op: plain reduction", ".dim: several axes"}
    assert hunt.entry(traced(lambda x: aten.sum.dim_IntList(x, [-1, -2], True), x)) is None
    assert hunt.entry(traced(lambda x: aten.rms_norm.default(x, [3, 4]), x)) is None


def test_a_bug_met_through_a_core_aten_decomposition_is_one_entry():
    def sums_too_high(c):
        return c.out + 1 if c.op in ("sum", "nansum") else None

    hunt = Hunt(lowering.adapter(sums_too_high))
    small, _ = hunt.entry(traced(lambda x: aten.nansum.default(x, [0]), normal(3, 4)))
    assert FAMILY.ops(small) == ("sum",)


def test_select_and_split_are_reduced_to_the_slice_that_they_share():
    def misreads_a_transposed_tensor(c):
        is_slice = c.op in ("slice", "select", "split", "split_with_sizes")
        return c.again(x=c.x.flip(0)) if is_slice and not c.x.is_contiguous() else None

    def after_t(op, *arguments):
        return traced(lambda x: op(aten.t.default(x), *arguments), normal(3, 4))

    for graph in after_t(aten.select.int, 1, 0), after_t(aten.split.Tensor, 2, 1):
        small, _ = Hunt(lowering.adapter(misreads_a_transposed_tensor)).entry(graph)
        assert FAMILY.ops(small)[-1] == "slice"


def test_a_no_op_between_two_ops_does_not_make_their_bug_new():
    def loses_the_transpose(c):
        source = c.x
        while copy := c.made(source, "repeat"):
            source = copy.x
        return c.again(x=c.x.flip(0)) if c.op == "slice" and c.made(source, "t") else None

    def sliced(between):
        return traced(lambda x: aten.slice.Tensor(between(aten.t.default(x)), 0, 1), normal(3, 4))

    hunt = Hunt(lowering.adapter(loses_the_transpose))
    assert hunt.entry(sliced(lambda x: x))
    assert hunt.entry(sliced(lambda x: aten.repeat.default(x, [1, 1]))) is None


def test_a_clamp_whose_bounds_cross_is_one_entry_whatever_they_are():
    def min_wins(c):
        return c.out.clamp(min=c.min) if c.op == "clamp" and c.min is not None else None

    hunt = Hunt(lowering.adapter(min_wins))
    assert hunt.entry(traced(lambda x: aten.clamp.default(x, 0.5, 0.1), normal(3)))
    assert hunt.entry(traced(lambda x: aten.clamp.default(x, 0.5, -1e-7), normal(3))) is None


def test_a_one_pass_variance_is_one_entry_whatever_its_eps():
    def in_one_pass(c):
        if c.op != "native_layer_norm":
            return None
        mean = c.x.mean(-1, keepdim=True)
        variance = (c.x * c.x).mean(-1, keepdim=True) - mean * mean
        return (c.x - mean) / (variance + c.eps).sqrt(), *c.out[1:]

    def norm(x, eps):
        return traced(lambda x: aten.layer_norm.default(x, [2], eps=eps), torch.tensor(x))

    hunt = Hunt(lowering.adapter(in_one_pass))
    assert hunt.entry(norm([999.63, 1000.64], 0.5))
    assert hunt.entry(norm([-0.993, -1.0], 1e-12)) is None
    assert hunt.entry(norm([3000.7, 3000.71], 1e-12)) is None  # its variance comes out negative


def test_garbage_from_an_empty_product_is_one_entry_whatever_left_it_there():
    def writes_nothing(c):
        is_empty = c.op == "mm" and not c.x.numel()
        return c.history[-1].out + c.out if is_empty and c.history[-1].op == "full" else None

    def after_full(a, b):
        return aten.full.default([1], 3.0), aten.mm.default(a, b)

    hunt = Hunt(lowering.adapter(writes_nothing))
    _, trigger = hunt.entry(traced(after_full, torch.ones(1, 0), torch.ones(0, 1)))
    assert trigger - {"graph: several ops", "outputs: several"} == {"op: matmul", "size: empty"}


def test_a_second_bug_in_an_op_does_not_slip_into_the_first():
    hunt, attention = Hunt(lowering.everything), aten.scaled_dot_product_attention.default
    inputs = [normal(2, 3, 4, 5, seed=seed) for seed in range(3)]
    _, first = hunt.entry(traced(attention, *(tensor[0] for tensor in inputs)))
    _, second = hunt.entry(traced(lambda *qkv: attention(*qkv, scale=0.3), *inputs))
    assert ".scale: default" in first
    assert "rank: at least 4" in second


def test_a_nan_that_only_shows_another_bug_is_reduced_away():
    hunt = Hunt(lowering.everything)
    small, _ = hunt.entry(traced(lambda x: aten.constant_pad_nd.default(x, [0, 1]), [torch.nan]))
    assert hunt.failure(small).symptom == "wrong values"


def test_a_layout_bug_is_one_entry_whatever_reads_the_input():
    def ignores_strides(module, inputs):
        dense = (x.as_strided(x.shape, torch.empty(x.shape).stride()) for x in inputs)
        return module(*dense)

    def transposed(function):
        graph = traced(function, normal(4, 6))
        return replace(graph, leaves=(replace(graph.leaves[0], layout=Layout((1, 0), 3)),))

    hunt = Hunt(ignores_strides)
    assert hunt.entry(transposed(aten.sin.default))[1] == {"layout: not contiguous"}
    assert hunt.entry(transposed(lambda x: aten.cumsum.default(x, 0))) is None


def test_colliding_names_are_one_entry_whatever_reads_the_consts():
    def named(function, stem):
        graph = traced(function, normal(3), normal(3, seed=1))
        consts = (replace(x, role="buffer", name=stem + x.id) for x in graph.leaves)
        return replace(graph, leaves=tuple(consts))

    hunt = Hunt(lowering.long_names_cut_at_63)
    small, trigger = hunt.entry(named(aten.add.Tensor, "layer[0]:" * 9))
    assert [len(leaf.name) for leaf in small.leaves] == [64, 64]
    assert "name: over 63 bytes" in trigger
    assert hunt.entry(named(aten.outer.default, "é" * 70)) is None


def test_an_error_is_located_without_a_wrong_output_to_go_by():
    joined = amid_other_ops(lambda x, empty: aten.cat.default([x, empty], 1))
    small, trigger = Hunt(lowering.everything).entry(traced(joined, normal(4, 5), normal(4, 0)))
    assert (FAMILY.ops(small), elements(small)) == (("cat",), 1)
    assert trigger == {"op: cat", "size: empty"}


def test_a_tail_bug_keeps_its_size():
    def drops_the_tail(module, inputs):
        return module(
            *(
                x.index_fill(-1, torch.arange(32, 99)[: x.shape[-1] - 32], 0)
                if x.ndim and x.shape[-1] > 32
                else x
                for x in inputs
            )
        )

    small, trigger = Hunt(drops_the_tail).entry(traced(aten.sin.default, normal(7, 90)))
    assert elements(small) == 33
    assert "size: an axis over 32" in trigger


@pytest.mark.parametrize("seed", range(2))
def test_every_shrink_of_a_drawn_graph_is_valid_and_defined(seed):
    tried = Counter()
    for graph in list(batch_of_cases(seed, size=3))[:12]:
        FAMILY.validate(graph)
        for smaller in list(FAMILY.shrinks(graph))[::5]:
            FAMILY.validate(smaller)
            assert not has_undefined_behaviour(smaller)
            tried[len(smaller.nodes) < len(graph.nodes)] += 1
    assert tried[True] and tried[False]


WRONG_SHAPE = Failure("mismatch", "run", "wrong shape", Severity.WRONG_RESULT)


def narrowed_by(formula):
    graph = traced(lambda x: aten.narrow.default(x, 0, 0, 1), normal(3))
    (x,), (node,) = graph.leaves, graph.nodes
    node = replace(node, args=node.args | {"length": Size(x.id, 0, formula)})
    x = replace(x, reruns=(Array.of(normal(4)),))
    return replace(graph, leaves=(x,), nodes=(node,), features=("dynamic",))


@pytest.mark.parametrize(("guilty", "ops"), [("%", ("full",)), ("n", ("narrow",))])
def test_wrong_arithmetic_on_a_size_is_one_case_whichever_op_takes_it(guilty, ops):
    def fails(case):
        sizes = (size for one in case.nodes for size in one.sizes())
        return WRONG_SHAPE if any(guilty in size.formula for size in sizes) else None

    assert FAMILY.ops(FAMILY.reduce(narrowed_by("n % 2 + 1"), WRONG_SHAPE, fails)) == ops


@pytest.mark.parametrize(("has_own_bug", "ops"), [(False, ("full",)), (True, ("narrow",))])
def test_a_size_that_an_option_makes_wrong_is_one_case_whichever_op_takes_it(has_own_bug, ops):
    def fails(case):
        is_misread = case.options or (has_own_bug and "full" in FAMILY.ops(case))
        return WRONG_SHAPE if is_misread and any([*one.sizes()] for one in case.nodes) else None

    graph = replace(narrowed_by("n"), options={"free_axes": "-1"})
    knows_full = SimpleNamespace(
        resembles=lambda case, _: "full" in FAMILY.ops(case), explains=lambda *_: False
    )
    assert FAMILY.ops(FAMILY.reduce(graph, WRONG_SHAPE, fails, knows_full)) == ops


def test_a_size_is_not_blamed_where_time_ends_before_its_control():
    has_time = True

    def fails(case):
        nonlocal has_time
        has_time &= bool(case.options)
        return WRONG_SHAPE if has_time and any([*one.sizes()] for one in case.nodes) else None

    graph = replace(narrowed_by("n"), options={"free_axes": "-1"})
    assert FAMILY.ops(FAMILY.reduce(graph, WRONG_SHAPE, fails)) == ("narrow",)
