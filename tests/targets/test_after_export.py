"""The tools that run after export, through their real packages."""

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.session import Session
from tests.graphs import normal, traced

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
aten = torch.ops.aten


def with_weights(function, x, *weights):
    graph = traced(function, x, *weights)
    x, *weights = graph.leaves
    return replace(graph, leaves=(x, *(replace(leaf, role="parameter") for leaf in weights)))


def test_a_run_in_which_the_tool_changed_nothing_does_not_pass(project):
    options = "--option", "opset=22", "--option", "target_version=23"
    arguments = "onnx-version-converter", "--cases", 4, "--ops", 1, "--seed", 1, "--jobs", 1
    assert project.cli("run", *arguments, *options) == 2
    assert "0 compared" in project.output
    assert "left unchanged by the tool" in project.output


@pytest.mark.parametrize("constants", ["nodes", "initializers"])
@pytest.mark.parametrize("opset", [10, 12, 17])
def test_a_respelled_model_is_valid_and_keeps_its_meaning(opset, constants):
    from parityfuzz.targets.after_export.version_converter import OnnxVersionConverter
    from parityfuzz.targets.graph_runs import UNOPTIMIZED

    def model(x, weight, bias):
        y = aten.addmm.default(bias, aten.linear.default(x, weight), aten.t.default(weight))
        y = aten.constant_pad_nd.default(aten.clamp.default(y, None, 0.5), [1, 0], 2.0)
        return aten.mean.dim(aten.unsqueeze.default(y, 0), [1])

    graph = with_weights(model, normal(3, 4), normal(4, 4, seed=1), normal(4, seed=2))
    graph = replace(graph, options={"opset": opset, "constants": constants, UNOPTIMIZED: True})
    target = object.__new__(OnnxVersionConverter)
    assert FAMILY.judge(graph, target.run(graph), target.traits).passed


def test_the_version_converter_gets_free_axes_only_as_onnx_defines_them():
    from parityfuzz.targets.after_export.version_converter import OnnxVersionConverter

    graph = traced(lambda x: aten.topk.default(x, 1), normal(2))
    leaves = (replace(graph.leaves[0], reruns=(Array.of(normal(3)),)),)
    target = object.__new__(OnnxVersionConverter)
    for spelling in target.traits.options["free_axes"]:
        options = {"free_axes": spelling, "opset": 9}
        case = replace(graph, leaves=leaves, features=("dynamic",), options=options)
        assert FAMILY.judge(case, target.run(case), target.traits).passed


def test_ops_kept_in_float32_are_added_to_those_that_the_converter_keeps():
    from parityfuzz.targets.after_export.transformers import OnnxTransformers

    graph = traced(lambda x: aten.add.Tensor(x, aten.arange.start(0.5, 3.0)), normal(3))
    graph = replace(graph, options={"float16": True, "in_float32": "Add Softmax"})
    target = object.__new__(OnnxTransformers)
    assert FAMILY.judge(graph, target.run(graph), target.traits).passed
    assert "import DEFAULT_OP_BLOCK_LIST" in target.repro(graph)


def test_each_compression_of_coreml_passes_and_fails_with_another_weight():
    weight = normal(8, 12, seed=1)
    right, other = (
        with_weights(aten.linear.default, normal(3, 12), one * (one.abs() > 0.7))
        for one in (weight, -weight)
    )
    settings = [
        {"dtype": "int4", "grouping": "blocks", "precision": "float16"},
        {"method": "palettize", "per_channel_scale": True},
        {"method": "prune", "deployment": "iOS16"},
        {"method": "palettize", "then": "quantize"},
    ]
    with Session("coreml-compress") as session:
        for options in settings:
            seen = session.observe(replace(right, options=options), fresh=False).observation
            verdict = FAMILY.judge(right, seen, session.traits)
            assert (verdict.passed, verdict.is_idle) == (True, False), options
            assert FAMILY.judge(other, seen, session.traits).failures, options
        scaled = {"method": "palettize", "palette": "unique", "per_channel_scale": True}
        lookup = with_weights(lambda i, w: aten.embedding.default(w, i), torch.arange(8), weight)
        assert session.verdict(replace(lookup, options=scaled)).passed
        # Pruning by blocks may drop the largest element, which the file does not tell.
        large = torch.full((4, 5), 1.0)
        large[2], large[3] = 0.01, 1.4
        graph = with_weights(aten.linear.default, torch.eye(5) * 30, large)
        for then in ("nothing", "quantize"):
            options = {"method": "prune", "pruning": "blocks", "then": then}
            verdict = session.verdict(replace(graph, options=options))
            assert (verdict.failures, verdict.unsupported) == ((), "")
            assert verdict.passes[0] == "prune_weights"
