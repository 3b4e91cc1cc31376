"""Each way to say a model changes its form, and keeps its meaning."""

from collections import Counter

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Size
from parityfuzz.cases.plan import Odds, Plan, Seed
from parityfuzz.cases.verdict import Failure, Severity, Verdict
from parityfuzz.emit.onnx import PLAN_WEIGHTS, to_text
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.controls import controlled
from parityfuzz.sandbox.runs import Run
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.strategies.graph.seeds import library, mutants, sketch
from parityfuzz.targets import passes
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.catalog import find_target
from parityfuzz.targets.compiling.compiler import Compiler
from parityfuzz.worker.tracer import settrace
from tests.graphs import normal, traced

onnx = pytest.importorskip("onnx")
optimizer = pytest.importorskip("parityfuzz.targets.from_onnx.optimizer")
base = pytest.importorskip("parityfuzz.targets.from_onnx.base")
aten = torch.ops.aten


class Plain(base.OnnxTarget):
    """ONNX Runtime with no optimizer. It keeps the model that it got."""

    def steps(self, case):
        return [self.keep, optimizer.checked, optimizer.on_onnxruntime]

    def keep(self, proto):
        self.text = onnx.printer.to_text(proto)
        return proto


def verdict(target, graph):
    return FAMILY.judge(graph, target.run(graph), target.traits)


def said(graph, **options):
    target = Plain()
    assert verdict(target, replace(graph, options=options)).passed
    return target.text


def weighted(function, x, *weights):
    graph = traced(function, x, *weights)
    x, *others = graph.leaves
    return replace(graph, leaves=(x, *(replace(leaf, role="parameter") for leaf in others)))


def by_size(formula):
    """`x * formula(n)` at three lengths."""
    graph = traced(lambda x: aten.mul.Tensor(x, 2), normal(7, 2))
    [x], [node] = graph.leaves, graph.nodes
    x = replace(x, reruns=(Array.of(normal(2, 2)), Array.of(normal(12, 2))))
    node = replace(node, args=node.args | {"other": Size(x.id, 0, formula)})
    return replace(graph, leaves=(x,), nodes=(node,), features=("dynamic",))


LINEAR = weighted(aten.linear.default, normal(2, 3), normal(4, 3))
HEADS = traced(lambda x: aten.view.default(aten.neg.default(x), [2, 3, 2, -1]), normal(2, 3, 4))
STRIDED = traced(lambda x: aten.max_pool1d.default(x, [3], [2], [1]), normal(1, 1, 6))
SAME = weighted(
    lambda x, w: aten.conv1d.padding(x, w, padding="same"), normal(1, 1, 5), normal(1, 1, 2)
)
CEILED = traced(lambda x: aten.max_pool1d.default(x, [2], [2], [1], [1], True), normal(1, 1, 3))
NORM = traced(lambda x: aten.layer_norm.default(x, [4]), normal(2, 4))


@pytest.mark.parametrize(
    ("graph", "options", "sign"),
    [
        (STRIDED, {"auto_pad": True}, "SAME_LOWER"),
        (SAME, {"auto_pad": True}, "SAME_UPPER"),
        (HEADS, {"sizes": "zeros"}, "{0,0,2,-1}"),
        (HEADS, {"sizes": "operand"}, "Shape (t0_0)"),
        (HEADS, {"sizes": "input"}, "Shape (x0)"),
        (HEADS, {"constants": "initializers"}, "int64[4] t1_0 ="),
        (HEADS, {"value_info": True}, "float[2,3,4] t0_0"),
        (LINEAR, {"constants": "weights as nodes"}, "w0 = Constant"),
        (LINEAR, {"transposes": "folded"}, "float[3,4] t0_0"),
        (LINEAR, {"torchscript": True, "opset": 11}, '"pytorch"'),
        (NORM, {"opset": 11}, "ReduceMean <axes"),
        (traced(lambda x: aten.softmax.int(x, 0), normal(2, 3)), {"opset": 12}, "Transpose"),
        (by_size("n"), {"free_axes": "unnamed"}, "float[?,2] x0"),
        (by_size("n"), {"free_axes": "-1"}, "float[-1,2] x0"),
    ],
)
def test_an_option_changes_the_form_alone(graph, options, sign):
    assert sign in said(graph, **options)
    assert sign not in said(graph)


@pytest.mark.parametrize(
    ("graph", "first"),
    [
        (traced(aten.tril.default, normal(2, 2)), 14),  # the op
        (traced(lambda x: aten.clamp.default(x, 1), [0, 2]), 12),  # the dtype
        (traced(lambda x: aten.unsqueeze.default(x, -1), normal(2)), 11),  # the axis
        (CEILED, 22),  # the meaning
    ],
)
def test_a_model_gets_the_first_opset_that_can_say_it(graph, first):
    assert f'"" : {first}]' in said(graph, opset=10)


@pytest.mark.parametrize("formula", ["(4 - n) // 2", "n // -3", "-n % 4", "n / 4 // 1", "n % 1.5"])
def test_a_size_is_computed_as_python_computes_it(formula):
    assert "Shape (x0)" in said(by_size(formula))


@pytest.mark.parametrize("padding", [0, 1, 3])
def test_output_padding_may_reach_the_stride(padding):
    def model(x, w, b):
        return aten.conv_transpose1d.default(x, w, b, [1], [padding], [2], 1, [3])

    assert "output_padding: ints = [0]" in said(
        weighted(model, normal(1, 1, 5), normal(1, 2, 2), normal(2))
    )


@pytest.mark.parametrize(
    ("recipe", "flavour", "sign"),
    [
        *(
            (name, "cond", op)
            for name, op in [("cond", "If"), ("while_loop", "Loop"), ("scan", "Scan")]
        ),
        *((name, "uncommon", name[:3].upper()) for name in ("lstm", "gru", "rnn_relu", "gru_cell")),
        ("add", "float16", "float16"),
        ("add", "float64", "double"),
    ],
)
def test_loops_recurrent_layers_and_other_floats_are_written(recipe, flavour, sign):
    odds = Odds.parse(
        PLAN_WEIGHTS | {"+float16": 0, "+float64": 0, recipe: 1.0, f"+{flavour}": 1.0}
    )
    graphs = [draw_graph(RandomDraw(seed), Plan(1, odds), Counter()) for seed in range(6)]
    assert any([sign in said(graph) for graph in graphs if sign in to_text(graph)])  # noqa: C419


def test_external_data_lies_beside_the_model():
    class Kept(optimizer.OnnxOptimizer):
        def optimizer(self):
            def load(path):
                [weight] = onnx.load(path, load_external_data=False).graph.initializer
                assert weight.external_data and not weight.raw_data
                return onnx.load(path)

            return load

    assert verdict(Kept(), replace(LINEAR, options={"external_data": True})).passed


@pytest.fixture
def negated():
    return replace(traced(aten.neg.default, normal(3)), options={"torchscript": True, "opset": 11})


def after_controls(target, graph):
    def run(case):
        return Run(case, verdict(target, case))

    return controlled(run(graph), target.traits.controls, run).verdict


def test_a_bug_of_the_torchscript_exporter_is_not_its_readers(negated):
    torch.onnx.register_custom_op_symbolic("aten::neg", lambda g, x: g.op("Abs", x), 11)
    try:
        assert verdict(Plain(), negated).failures
        assert "exporter" in after_controls(Plain(), negated).inconclusive
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::neg", 11)


def test_nor_is_a_bound_that_it_leaves_out():
    graph = traced(lambda x: aten.clamp_min.default(x, 0.5), [float("inf")])
    assert after_controls(Plain(), replace(graph, options={"torchscript": True})).inconclusive


def chunks(size):
    return traced(lambda x: aten.chunk.default(x, 4)[1], normal(size))


def scattered(size):
    return traced(lambda x, i, y: aten.scatter.src(x, 0, i, y), normal(2), [1], normal(size))


@pytest.mark.parametrize(("graph", "allowed", "forbidden"), [(chunks, 8, 2), (scattered, 1, 2)])
def test_nor_are_operands_whose_sizes_onnx_forbids(graph, allowed, forbidden):
    def on_the_reference(size):
        return Plain().run_as_exported(replace(graph(size), options={"torchscript": True}))

    assert on_the_reference(allowed)[0].outputs[0].shape == (2,)
    with pytest.raises(UnsupportedError, match="needs"):
        on_the_reference(forbidden)


def test_but_the_readers_own_bug_is(negated):
    class Wrong(Plain):
        def keep(self, proto):
            proto.graph.node[0].op_type = "Abs"
            return proto

    assert after_controls(Wrong(), negated).failures


def after_changing(graph, kind, change):
    def node_of(proto, kind):
        return next(node for node in proto.graph.node if node.op_type == kind)

    class Changing(optimizer.OnnxOptimizer):
        def optimizer(self):
            return lambda proto: change(node_of(proto, kind).input) or proto

    def run(case):
        try:
            return Run(case, verdict(Changing(), case))
        except Exception as error:
            return Run(
                case, Verdict(failures=(Failure("error", "run", str(error), Severity.ERROR),))
            )

    return controlled(run(graph), Changing.traits.controls, run).verdict


def test_an_optimizer_answers_for_a_bound_that_it_leaves_out():
    def drop_the_upper_bound(inputs):
        del inputs[2:]

    graph = traced(lambda x: aten.clamp_min.default(x, 0.5), [float("inf")])
    assert after_changing(graph, "Clip", drop_the_upper_bound).failures


def test_and_for_a_model_that_only_the_reference_still_runs():
    def skip_the_expand(inputs):
        inputs[0] = "x0"

    def gathered(x, index):
        return aten.gather.default(aten.expand.default(x, [2, 3]), 1, index)

    graph = traced(gathered, normal(1, 3), [[0], [2]])
    assert after_changing(graph, "GatherElements", skip_the_expand).failures


def test_but_not_for_a_length_of_minus_one_that_the_checker_can_now_infer():
    class Folding(optimizer.OnnxOptimizer):
        def optimizer(self):
            def leaving_a_free_output(proto):
                proto.graph.output[0].type.tensor_type.shape.dim[0].dim_value = -1
                return proto

            return leaving_a_free_output

    graph = traced(aten.neg.default, normal(2, 3))
    assert verdict(Folding(), replace(graph, options={"free_axes": "-1"})).passed


def test_a_model_of_ours_needs_no_such_control(negated):
    failed = Run(
        replace(negated, options={}), FAMILY.judge(negated, Plain().run(HEADS), Plain.traits)
    )
    assert failed.verdict.failures
    assert controlled(failed, Plain.traits.controls, lambda case: failed).verdict.failures


def test_so_the_exporters_lines_are_no_places(negated):
    files = set()
    with settrace(lambda frame, *_: files.add(frame.f_code.co_filename)):
        Plain().run(negated)
    assert any("onnxruntime_inference" in one for one in files)
    assert not any("torchscript_exporter" in one for one in files)


def test_a_trace_is_not_given_sizes_that_it_would_fix():
    with pytest.raises(UnsupportedError, match="fixes the sizes"):
        said(by_size("n"), torchscript=True)


def test_nor_an_overload_that_no_users_trace_holds():
    graph = traced(lambda x: aten.upsample_nearest1d.default(x, [2], 2.0), normal(1, 1, 1))
    with pytest.raises(UnsupportedError, match="never make this call"):
        said(graph, torchscript=True)


def test_the_torchscript_exporter_gets_ops_that_we_cannot_write():
    plan = Plan(1, Odds.parse(PLAN_WEIGHTS | {"lgamma": 9.0, "instance_norm": 9.0, "neg": 1.0}))
    traits = replace(Plain.traits, option_share={"torchscript": 0.5}, option_sets=(), features=())
    cases = [draw_case(FAMILY, traits, plan, 1, index, Counter()) for index in range(30)]
    assert {"torchscript" in x.options for x in cases if x.nodes[0].name != "neg"} == {True}


def test_a_seed_that_fired_a_pass_is_varied_under_its_own_options():
    own = {"opset": 12, "sizes": "zeros", "value_info": True, "auto_pad": True}
    plan = Plan(seeds=(Seed(FAMILY.as_seed(HEADS), own),), mutant_share=1.0)
    cases = [draw_case(FAMILY, Plain.traits, plan, 1, index, Counter()) for index in range(30)]
    assert sum(case.options == own for case in cases) >= 3


@pytest.mark.parametrize(
    ("name", "seed", "fusions"),
    [
        ("onnxruntime", "three_embeddings_into_attention", "AttentionFusion EmbedLayerNormFusion"),
        ("onnxslim", "reshaped_like_its_input", "EliminationReshapeAs"),
        ("onnxslim", "decomposed_linear_with_gain_and_bias", "FusionGemmMul"),
    ],
)
def test_a_seed_makes_a_rare_pass_fire_under_one_set_of_options(monkeypatch, name, seed, fusions):
    monkeypatch.setattr(Compiler, "_warm_up", lambda self: None)  # it takes seconds
    module, _, kind = find_target(name).factory.partition(":")
    target = getattr(pytest.importorskip(module), kind)()
    drawn = mutants.mutated(RandomDraw(1), Plan(), Counter(), sketch.cut(library.traced(seed)), 0)
    graph = drawn.finish()
    with passes.watching(target.optimizers(), ()):
        for options in target.traits.option_sets:
            assert verdict(target, replace(graph, options=options)).passed
        assert {*fusions.split()} <= {*passes.fired_in(graph)}


def test_a_model_that_does_not_load_fails_in_the_same_words_from_a_file(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        model (float[2] x, float[3] y) => (float[2] z) { z = Add(x, y) }""")
    onnx.save(model, path := tmp_path / "my model.onnx")
    headlines = set()
    for source in (model.SerializeToString(), path):
        with pytest.raises(Exception, match="Incompatible") as raised:
            runtime.InferenceSession(source)
        headlines.add(Plain().headline(str(raised.value)))
    assert len(headlines) == 1


def test_the_reference_reads_the_bounds_that_old_opsets_give_as_attributes():
    graph = traced(lambda x: aten.clamp.default(x, -0.5, 0.5), normal(9))
    old = replace(graph, options={"opset": 9})
    assert "min: float" in said(graph, opset=9)
    assert FAMILY.judge(old, Plain().run_as_exported(old), Plain.traits).passed
