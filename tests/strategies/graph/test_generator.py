"""Drawn graphs are valid, and reach every kind of op, attribute, shape, value and structure."""

import functools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import CONTROL, Round, all_nodes
from parityfuzz.cases.plan import FEATURES, QUANTIZED, Odds, Plan
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import ALL_DTYPES, ON_REQUEST
from parityfuzz.ops.facts import graph_facts
from parityfuzz.oracles.graph import has_undefined_behaviour
from parityfuzz.strategies.draw import BytesDraw, RandomDraw
from parityfuzz.strategies.graph import ALL_OPS, draw_graph, marks
from parityfuzz.strategies.graph.features.gradients import is_differentiable
from parityfuzz.strategies.graph.generate import grow
from parityfuzz.strategies.graph.knobs import FLAVOURS
from parityfuzz.strategies.graph.recipe import RECIPES
from tests.graphs import traced

EXOTIC = Odds(
    flavours={name: 0.06 if name in ALL_DTYPES else 0.25 for name in FLAVOURS} | {"long": 0},
    dtypes=dict.fromkeys(ON_REQUEST, True),
)


def drawn(seed, plan):
    return draw_graph(RandomDraw(seed), plan, Counter())


@functools.cache
def sample():
    plan = Plan(8, EXOTIC)
    return [drawn(seed, plan) for seed in range(600)]


@functools.cache
def alone(name, count=8):
    """Builders of graphs that start from one recipe only."""
    recipe = RECIPES[name]
    flavours = {recipe.flavour or "rare_values": 1.0, "python_numbers": 1.0}
    odds = EXOTIC | Odds(recipes={name: 1.0}, flavours=flavours)
    features = (recipe.flavour,) if recipe.flavour in FEATURES else ()
    plan = Plan(2 if recipe.is_op else 12, odds, features=features)
    return [grow(RandomDraw(seed), plan, Counter()) for seed in range(count)]


def test_each_op_is_an_aten_name():
    assert [name for name in ALL_OPS if not aten.packet(name)] == sorted(CONTROL)


def test_every_recipe_makes_its_op_and_torch_rejects_none():
    for name, recipe in RECIPES.items():
        builders = alone(name)
        assert [error for g in builders for error in g.torch_errors] == []
        made = {node.name for g in builders for node in all_nodes(tuple(g.nodes))}
        assert made <= set(ALL_OPS)
        assert name in made or not recipe.is_op


def test_graphs_run_in_every_round_and_have_no_undefined_behaviour():
    for graph in sample()[:200]:
        FAMILY.validate(graph)
        assert graph.outputs
        for index in set(graph.rounds):
            aten.run_eagerly(graph, index)
        assert not has_undefined_behaviour(graph), FAMILY.describe(graph)


def export_agrees(graph):
    program = torch.export.export(to_module(graph), aten.input_tensors(graph))
    theirs, ours = (aten.input_tensors(graph, max(graph.rounds)) for _ in range(2))
    seen = (*program.run_decompositions({}).module()(*theirs), *theirs)
    expected = (*to_module(graph)(*ours), *ours)
    torch.testing.assert_close(seen, expected, equal_nan=True, rtol=1e-2, atol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flavour", ["writes", "cond"])
def test_functionalised_exports_agree_with_eager(flavour):
    plan = Plan(
        5,
        Odds.parse({f"+{flavour}": 1.0, "add_": 1, "copy_": 1, "cond": 0.5, "reshape": 1, "t": 1}),
    )
    for seed in range(3):
        export_agrees(drawn(seed, plan))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torch_export_accepts_the_sample():
    for graph in sample()[:300]:
        export_agrees(graph)


def test_the_inputs_of_a_cond_have_their_axes_in_order():
    plan = Plan(1, Odds.parse({"cond": 1, "+cond": 1.0, "+layouts": 1.0}))
    checked = 0
    for graph in (drawn(seed, plan) for seed in range(150)):
        tensors = aten.leaf_tensors(graph, 0)
        for node in graph.nodes:
            for operand in node.args["operands"] if node.op == "cond" else ():
                strides = list(tensors[operand.id].stride())
                assert strides == sorted(strides, reverse=True)
                checked += 1
    assert checked > 50


def test_no_write_follows_an_alias_that_depends_on_the_layout():
    plan = Plan(8, Odds.parse({"+writes": 1.0, "reshape": 1, "relu_": 1, "relu": 1, "=closed": 1}))
    writes = 0
    for seed in range(60):
        base, unreadable = {}, set()
        for node in drawn(seed, plan).nodes:
            (operand,), (result,) = node.operands(), node.results
            source = base.get(operand, operand)
            base[result] = result if node.name == "relu" else source
            if node.name == "reshape":
                unreadable.add(source)
            if node.name == "relu_":
                writes += 1
                assert source not in unreadable
    assert writes > 50


@pytest.mark.parametrize("size", [1, 2, 7, 500])
def test_a_size_is_exact(size):
    for seed in range(30 if size < 10 else 1):
        assert len(drawn(seed, Plan(size, EXOTIC)).nodes) == size


def test_a_graph_depends_only_on_its_draw_and_plan():
    again = [drawn(seed, Plan(8, EXOTIC)) for seed in reversed(range(30))]
    assert again[::-1] == sample()[:30]


@pytest.mark.parametrize("data", [b"", bytes(4096), b"\xff" * 4096])
def test_any_bytes_are_a_graph(data):
    assert draw_graph(BytesDraw(data), Plan(), Counter()).nodes


def test_most_graphs_are_plain_float32():
    def plain(graph):
        tensors = aten.run_eagerly(graph).values()
        return all(t.ndim <= 4 and t.dtype == torch.float32 for t in tensors)

    assert sum(plain(drawn(seed, Plan(3))) for seed in range(300)) > 150


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("conv2d", "bias stride padding dilation groups padding=same"),
        ("conv_transpose2d", "output_padding groups dilation"),
        ("avg_pool2d", "ceil_mode count_include_pad divisor_override stride padding"),
        ("addmm", "alpha beta"),
        ("div", "rounding_mode=floor rounding_mode=trunc"),
        ("var", "correction keepdim"),
        ("cumsum", "dtype"),
        ("pad", "mode=reflect mode=replicate mode=circular value"),
        ("cross_entropy_loss", "weight reduction ignore_index label_smoothing"),
        ("fft_rfft", "n dim norm=ortho"),
        ("layer_norm", "eps weight bias"),
        ("scaled_dot_product_attention", "attn_mask is_causal scale enable_gqa"),
    ],
)
def test_optional_attributes_are_set_and_left_out(name, attributes):
    each = [marks(g.finish()) for g in alone(name, 60)]
    for attribute in attributes.split():
        assert {f"{name}:{attribute}" in found for found in each} == {True, False}, attribute


def test_kinds_of_operand_and_structure_are_reached():
    facts = set().union(*map(graph_facts, sample()))
    wanted = {
        *(f"dtype: {dtype}" for dtype in ALL_DTYPES),
        *("dtype: mixed", "rank: a scalar operand", "rank: at least 6", "size: empty"),
        *("size: an axis over 32", "size: an axis over 32768", "shape: ranks differ"),
        *("layout: not contiguous", "layout: offset", "role: parameter", "role: buffer"),
        *("values: NaN", "values: infinity", "values: past 2^24", "operands: one value twice"),
        *(
            "name: over 63 bytes",
            "op writes: in place",
            "op: cond",
            "op: scan",
            "op: while_loop",
            "rounds: several",
        ),
        *(".other: tiny", ".other: 0", ".other: 1", ".other: int", ".dim: negative"),
        *(".stride: unequal", ".pad: negative", ".groups: several filters each"),
    }
    assert wanted - facts == set()


def test_values_include_halves_offsets_and_negative_zero():
    arrays = [
        leaf.value.numpy()
        for graph in sample()
        for leaf in graph.leaves
        if leaf.value.dtype == "float32" and leaf.value.size > 8
    ]
    finite = [a for a in arrays if np.isfinite(a).all()]
    assert any((a % 1 == 0.5).any() for a in finite)
    assert any(abs(a.mean()) > 100 * a.std() > 0 for a in finite)
    assert any(0 < abs(a).max() < 1e-7 for a in finite)
    assert any(math.copysign(1, x) < 0 for a in arrays for x in a[a == 0][:9])


def test_intermediates_are_observed_in_some_graphs_and_hidden_in_others():
    def shown(graph):
        read = {name for node in graph.nodes for name in node.operands() if name[0] == "v"}
        return len(read & set(graph.outputs)) / len(read) if len(read) > 3 else None

    assert {0, 1} <= set(map(shown, sample()))


def test_a_written_norm_comes_exact_and_as_a_near_miss():
    means = {
        (node.args["dim"], node.args["keepdim"])
        for g in alone("written layer norm", 60)
        for node in g.nodes[:1]
        if node.name == "mean"
    }
    assert {((-1,), True), ((-1,), False), ((-2, -1), True)} <= means


def test_the_values_kept_from_drawing_are_those_of_an_eager_run():
    for seed in range(200):
        builder = grow(RandomDraw(seed), Plan(8, EXOTIC), Counter())
        graph, kept = builder.finish(), builder.eager_values()
        for index in set(graph.rounds):
            with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
                values = aten.run_eagerly(graph, index)
            for name, right in values.items():
                torch.testing.assert_close(kept[index][name], right, equal_nan=True)


def test_drawing_leaves_torch_as_it_found_it():
    drawn(0, Plan(8))
    assert torch.backends.mkldnn.enabled
    assert not torch.is_inference_mode_enabled()


def test_a_drawn_graph_with_other_inputs_is_judged_by_those():
    graph = FAMILY.draw(RandomDraw(0), Plan(1, Odds.parse({"neg": 1.0, "=closed": 1.0})), Counter())
    stale = tuple(
        Round(tuple(Array.of(aten.run_eagerly(graph, index)[name]) for name in graph.outputs))
        for index in graph.rounds
    )
    leaves = tuple(replace(leaf, value=Array.of(leaf.value.torch() + 1)) for leaf in graph.leaves)
    assert FAMILY.judge(replace(graph, leaves=leaves), stale, Traits()).failures
    assert FAMILY.judge(graph, stale, Traits()).passed


def test_a_value_inside_a_pattern_often_has_a_second_reader():
    def has_second_reader(graph):
        first, second, *rest = graph.nodes
        inside = first.results[0]
        return inside in second.operands() and any(inside in node.operands() for node in rest[:1])

    plan = Plan(3, Odds.parse({"inverse pair": 1.0, "relu": 1.0}))
    graphs = [drawn(seed, plan) for seed in range(300)]
    after_pattern = [g for g in graphs if g.nodes[0].name != "relu" and g.nodes[2].name == "relu"]
    assert sum(map(has_second_reader, after_pattern)) > 0.25 * len(after_pattern)


def test_a_quantized_graph_is_drawn_beside_floats_that_torch_cannot_quantize():
    odds = Odds(flavours={"float64": 1.0}, dtypes={"float64": True})
    graphs = [drawn(seed, Plan(6, odds, features=(QUANTIZED,))) for seed in range(100)]
    assert any(leaf.value.dtype == "float64" for graph in graphs for leaf in graph.leaves)


def test_a_graph_must_have_its_derivatives_at_every_size():
    graph = traced(torch.ops.aten.linalg_qr.default, torch.eye(2))
    node = replace(graph.nodes[0], args=graph.nodes[0].args | {"mode": "complete"})
    graph = replace(graph, nodes=(node,), features=("dynamic", "gradients"))
    taller = replace(graph.leaves[0], reruns=(Array.of(torch.eye(3, 2)),))
    assert not is_differentiable(replace(graph, leaves=(taller,)))
    assert is_differentiable(graph)


def test_no_gradient_passes_through_a_window_that_holds_only_padding(monkeypatch):
    def pooled(x):
        return torch.ops.aten.max_pool2d.default(x, [2, 1], [1, 1], [1, 0], [2, 1])

    monkeypatch.setattr(torch.autograd, "grad", lambda *_, **__: [])  # it would corrupt memory
    graphs = (traced(pooled, torch.ones(1, 1, height, 2)) for height in (1, 3))
    assert [is_differentiable(replace(g, features=("gradients",))) for g in graphs] == [False, True]
