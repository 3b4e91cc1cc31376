"""A planted fault of each feature is drawn, judged, reduced, stored and reproduced."""

import itertools
import runpy
from collections import Counter
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from benchmarks.detection import planted_in
from benchmarks.honest import BACK_ENDS, observe
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph, Node, Overlap, Ref, Size
from parityfuzz.cases.plan import COMBINATIONS, Odds, Plan, features_in, stored_features
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten, sizes
from parityfuzz.oracles.graph import judge
from parityfuzz.store import codec
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.targets.compiling.packing import merge, split
from parityfuzz.targets.torch_adapter.target import TorchAdapter
from parityfuzz.triage.causes import causes_of
from tests.graphs import normal, traced

ATEN = torch.ops.aten
FEATURES = ("dynamic", "state", "gradients", "aliasing")
QUICK = {
    "scalar_from_a_size_is_folded",
    "state_is_kept_in_half_precision",
    "add_backward_ignores_alpha",
    "overlap_is_checked_only_at_first",
    "strided_output_is_copied",
}
FAULTS = [
    pytest.param(fault, id=fault.name, marks=() if fault.name in QUICK else pytest.mark.slow)
    for fault in planted_in(FEATURES)
]


def drawn(feature, count):
    plan = Plan(features=features_in(feature))
    return (draw_graph(RandomDraw(seed), plan, Counter()) for seed in range(count))


def failure_of(target, graph):
    return next(iter(judge(graph, target.run(graph), Traits(), measure=False).failures), None)


def adapter(folder, body):
    (folder / "system.py").write_text(f"def run(module, inputs, **how):\n    {body}\n")
    return TorchAdapter(str(folder / "system.py"), "run")


def run_repro(folder, graph, failure, target):
    for name, content in FAMILY.repro(graph, failure, Traits(), target.repro(graph)).items():
        (folder / name).write_bytes(content)
    runpy.run_path(str(folder / "repro.py"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_goes_all_the_way(fault, tmp_path):
    goes_all_the_way(fault.file.stem, TorchAdapter(str(fault.file), fault.name), tmp_path)


@pytest.mark.parametrize("pair", COMBINATIONS)
def test_a_fault_that_needs_two_features_keeps_both(pair, tmp_path):
    file = Path(__file__).with_name("planted_in_pairs.py")
    goes_all_the_way(pair, TorchAdapter(str(file), pair.replace("+", "_")), tmp_path)


def goes_all_the_way(feature, target, tmp_path):
    found = ((graph, failure_of(target, graph)) for graph in drawn(feature, 4000))
    graph, failure = next(pair for pair in found if pair[1])
    small = FAMILY.reduce(graph, failure, lambda case: failure_of(target, case))
    assert small.features == stored_features(features_in(feature))
    assert len(small.nodes) <= 4
    stored = codec.decode_case(Graph, *codec.encode_case(small))
    FAMILY.validate(stored)
    assert stored == small
    named = {f"feature: {one}" for one in small.features}
    assert all(named <= facts for facts in causes_of(FAMILY).situations(small))
    failure = failure_of(target, stored)
    with pytest.raises(AssertionError):
        run_repro(tmp_path, stored, failure, target)
    run_repro(tmp_path, stored, failure, adapter(tmp_path, "return module(*inputs)"))


NEEDING = {
    "dynamic": "return [y + bool(how) for y in module(*inputs)]",
    "state": """before = [(buffer, buffer._version) for buffer in module.buffers()]
    outputs = [y.clone() for y in module(*inputs)]
    for buffer, version in before:
        buffer += buffer._version != version
    return outputs""",
}


@pytest.mark.parametrize("needed", NEEDING)
def test_the_reducer_keeps_the_one_of_two_features_that_the_bug_needs(needed, tmp_path):
    target, graph = adapter(tmp_path, NEEDING[needed]), next(drawn("dynamic+state", 1))
    small = FAMILY.reduce(graph, failure_of(target, graph), lambda case: failure_of(target, case))
    assert small.features == (needed,)


@pytest.mark.parametrize("feature", [*FEATURES, *COMBINATIONS])
def test_the_reducer_drops_a_feature_that_the_bug_does_not_need(feature, tmp_path):
    target = adapter(tmp_path, "return [y + 1 for y in module(*inputs)]")
    graph = next(drawn(feature, 1))
    small = FAMILY.reduce(graph, failure_of(target, graph), lambda case: failure_of(target, case))
    assert (small.features, small.rounds) == ((), (0,))


@pytest.mark.parametrize("feature", [*FEATURES, *COMBINATIONS])
def test_an_honest_back_end_passes_alone_and_in_a_pack(feature):
    graphs, step = (
        list(drawn(feature, 12 if feature in FEATURES else 4)),
        BACK_ENDS["rounded_from_float64"],
    )
    for graph, part in zip(graphs, split(graphs, observe(merge(graphs), step)), strict=True):
        assert part == observe(graph, step)
        assert judge(graph, part, Traits(), measure=False).passed


def test_a_cache_is_written_at_a_position_that_moves():
    plan = Plan(odds=Odds(recipes={"cache": 1.0}), features=features_in("dynamic+state"))
    writes = set()
    for seed in range(8):
        graph = draw_graph(RandomDraw(seed), plan, Counter())
        name = next(x.id for x in graph.buffers if x.id in aten.written_leaves(graph))
        states = [aten.leaf_tensors(graph, index)[name] for index in graph.rounds]
        changed = [(a != b).flatten().tolist() for a, b in itertools.pairwise(states)]
        if len(set(map(tuple, changed))) == len(changed):
            writes.update(node.name for node in graph.nodes if aten.writes(node))
    assert "copy_" in writes
    assert writes & {"index_put_", "index_copy_"}


def test_a_python_number_has_no_gradient(tmp_path):
    graph = traced(ATEN.mul.Tensor, normal(3), torch.tensor(2.0, dtype=torch.float64))
    (x, number), (node,) = graph.leaves, graph.nodes
    graph = replace(
        graph,
        leaves=(x, replace(number, is_number=True)),
        nodes=(replace(node, args=node.args | {"other": Size(number.id, None)}),),
        features=("dynamic", "gradients"),
    )
    doubled = adapter(tmp_path, "return [2 * y - y.detach() for y in module(*inputs)]")
    failure = failure_of(doubled, graph)
    assert failure.detail["gradient"] == 0
    with pytest.raises(AssertionError):
        run_repro(tmp_path, graph, failure, doubled)


def test_one_export_serves_every_size():
    graph = next(g for g in drawn("dynamic", 30) if any([*n.sizes()] for n in g.nodes))
    shapes = sizes.dynamic_shapes(graph)
    for (name, axis), lengths in sizes.symbolic_axes(graph).items():
        dim = shapes[[leaf.id for leaf in graph.inputs].index(name)][axis]
        assert (dim.min, dim.max) == (min(lengths), max(lengths))
    exported = torch.export.export(
        to_module(graph), aten.input_tensors(graph), dynamic_shapes=shapes
    )
    for index in graph.rounds:
        inputs = aten.input_tensors(graph, index)
        torch.testing.assert_close(exported.module()(*inputs), to_module(graph)(*inputs))


@pytest.mark.parametrize(("slope", "is_right"), [(0, True), (0.5, True), (1, True), (3, False)])
def test_any_slope_of_a_kink_is_right(slope, is_right):
    graph = replace(traced(torch.ops.aten.relu.default, [0.0, 2.0]), features=("gradients",))
    (seen,) = observe(graph, BACK_ENDS["eager"])
    # The outputs weigh 1/4 and 2/4.
    seen = replace(seen, gradients=aten.arrays(torch.tensor([slope / 4, 0.5])))
    assert judge(graph, [seen], Traits()).passed == is_right


def test_the_gradient_of_a_broadcast_operand_may_be_summed_term_by_term():
    graph = traced(torch.ops.aten.mul.Tensor, [1.0], [-0.44] * 2048)
    graph = replace(graph, features=("gradients",))
    (seen,) = observe(graph, BACK_ENDS["reversed_sums"])
    assert judge(graph, [seen], Traits()).passed

    scaled = aten.arrays([one.torch() * 1.001 for one in seen.gradients[:1]])
    wrong = replace(seen, gradients=(*scaled, *seen.gradients[1:]))
    assert judge(graph, [wrong], Traits()).failures


HONEST_GRADIENTS = {
    "other signs": ("other_algorithms", ATEN.linalg_qr.default, [[1.0, 2.0], [3.0, 5.0]]),
    "a rounded result": ("last_bit_errors", lambda x: ATEN.logsumexp.default(x, [0]), [-18000.0]),
    "a rounded mean": (
        "rounded_from_float64",
        lambda x, weight: ATEN.layer_norm.default(x, [1], weight, eps=0.001),
        [298.87207],
        [1.0],
    ),
    "a mean that all terms share": (
        "reversed_sums",
        lambda x, y: ATEN.var.default(ATEN.maximum.default(x, y)),
        [91343.87],
        normal(4, 4, 2),
    ),
    "many ties, broken anywhere": (
        "last_bit_errors",
        lambda x: ATEN.amax.default(ATEN.softmax.int(x, 2)),
        torch.zeros(2, 3, 3, 2),
    ),
    "a quotient that cancels": ("last_bit_errors", ATEN.sinc.default, normal(256) / 100),
    "an unstable formula": (
        "reversed_sums",
        ATEN.linalg_householder_product.default,
        [[[1.0, 2.0], [6.0, 7.0], [11.0, 12.0]], [[26.0, 27.0], [31.0, 32.0], [36.0, 37.0]]],
        [[2.0, 3.0], [4.0, 5.0]],
    ),
}


@pytest.mark.parametrize("kind", HONEST_GRADIENTS)
def test_an_honest_gradient_passes(kind):
    back_end, function, *inputs = HONEST_GRADIENTS[kind]
    graph = replace(traced(function, *inputs), features=("gradients",))
    assert judge(graph, observe(graph, BACK_ENDS[back_end]), Traits()).passed


def test_a_gradient_of_zero_that_has_no_memory_is_read_as_zeros():
    x = torch.ones(2, 7, requires_grad=True)
    y = torch.cat([x, torch.ones(2, 7)], 1).sgn()
    (gradient,) = torch.autograd.grad(y, x, torch.ones_like(y))
    assert gradient._is_zerotensor()
    for _ in range(20):
        torch.full((2, 14), 5.0).numpy().copy()  # leaves other numbers in freed memory
        assert not Array.of(gradient).numpy().any()


def test_gradients_that_were_not_shown_do_not_pass():
    graph = replace(traced(torch.ops.aten.sin.default, normal(3)), features=("gradients",))
    (seen,) = observe(graph, BACK_ENDS["eager"])
    assert "no gradients" in judge(graph, [replace(seen, gradients=None)], Traits()).inconclusive


@pytest.mark.parametrize("formula", ["n ** 9 ** 9", "__import__('os')", "n +", "n" + "+1" * 99])
def test_a_stored_formula_is_only_arithmetic(formula):
    graph = next(drawn("dynamic", 1))
    x = graph.inputs[0].id
    node = Node("mul.Tensor", {"self": Ref(x), "other": Size(x, 0, formula)}, ("v999",))
    with pytest.raises(BadInputError, match="not arithmetic"):
        FAMILY.validate(replace(graph, nodes=(node,), outputs=("v999",)))


def test_a_graph_may_hold_only_what_its_feature_allows():
    graph = traced(torch.ops.aten.add.Tensor, normal(2), normal(2))
    first, second = graph.leaves
    for leaves, feature in itertools.product(
        [(first, replace(second, overlap=Overlap("x9"))), (replace(first, is_number=True), second)],
        ("", *FEATURES),
    ):
        with pytest.raises(BadInputError, match="cannot"):
            FAMILY.validate(replace(graph, leaves=leaves, features=features_in(feature)))
