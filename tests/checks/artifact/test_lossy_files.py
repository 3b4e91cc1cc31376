"""Files as people export them, in float32, float16 and integers, rightly and wrongly."""

import functools
import json
import logging
import os
import runpy
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import pytest
import torch

from parityfuzz import lowering
from parityfuzz.campaign.events import ignore
from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.model import check as checking
from parityfuzz.checks.model.loading import read_file
from parityfuzz.checks.model.request import Request
from parityfuzz.checks.shipped.reading import ArtifactContents
from parityfuzz.reports.check_html import check_page
from parityfuzz.reports.check_text import check_json, verdict_lines
from parityfuzz.settings import Settings
from parityfuzz.targets.base import UnsupportedError
from tests.checks.artifact.test_artifacts import InProcess
from tests.checks.model.test_check import model_file

onnx = pytest.importorskip("onnx")
quantization = pytest.importorskip("onnxruntime.quantization")

SMALL = Path(__file__).parents[1] / "model" / "small"
ENCODER, CONVOLUTIONS = SMALL / "encoder.py", SMALL / "convolutions.py"


def to_float16(source, path, inputs):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def to_four_bits(source, path, inputs):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=16)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def to_static(source, path, inputs, **keywords):
    names = [port.name for port in onnx.load(source).graph.input]
    calls = iter([dict(zip(names, map(np.asarray, inputs()), strict=True)) for _ in range(3)])
    reader = type("Reader", (), {"get_next": lambda self: next(calls, None)})()
    quantization.quantize_static(source, path, reader, **keywords)


CONVERTERS = {
    "float16": to_float16,
    "dynamic": lambda source, path, _: quantization.quantize_dynamic(
        source, path, reduce_range=True
    ),
    "dynamic in 8 bits": lambda source, path, _: quantization.quantize_dynamic(source, path),
    "static": functools.partial(to_static, per_channel=True),
    "integer ops": functools.partial(
        to_static,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    ),
    "4 bits": to_four_bits,
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")

    @functools.cache
    def export(model, fault="", kind=""):
        file, path = runpy.run_path(str(model)), folder / f"{model.stem} {fault} {kind}.onnx"
        if kind:
            CONVERTERS[kind](export(model, fault), path, file["inputs"])
            return path
        module = file["Model"](fault).eval()
        names = ["input_ids", "attention_mask"] if model == ENCODER else ["pixels"]
        axes = {name: {0: "batch", 1: "length"} for name in names if model == ENCODER}
        module = module.bfloat16().float() if fault == "from_bfloat16" else module
        with warnings.catch_warnings(action="ignore"):
            keywords = {"opset_version": 17, "input_names": names, "dynamic_axes": axes}
            torch.onnx.export(module, file["inputs"](), path, dynamo=False, **keywords)
        return path

    logging.disable(logging.WARNING)
    yield export
    logging.disable(logging.NOTSET)


@pytest.fixture
def check(monkeypatch, tmp_path):
    monkeypatch.setattr(checking, "Session", InProcess)

    def run(model, artifact, cases=0, **request):
        asked = Request(model, artifact=artifact, cases=cases, **request)
        return checking.check_model(asked, Settings(corpus=tmp_path), ignore)

    return run


@pytest.mark.parametrize(
    ("fault", "kind", "setting", "words"),
    [
        ("", "", "", ""),
        ("tanh", "", "", "torch has gelu in layers.1 there"),
        ("scale", "", "MASKED = -1e6", "first wrong node: Div '/layers.1/Div'"),
        ("transposed", "", "MASKED = torch.finfo(DTYPE).min", "MatMul '/layers.1/k/MatMul'"),
        ("no_mask", "", "", "with padding"),
        ("baked_length", "", "", "first wrong node: Div '/Div'"),
        ("stale_rows", "", "", "the weight words.weight differs in 640 of 6,400 elements"),
        ("", "float16", "", ""),
        ("transposed", "float16", "", "MatMul '/layers.1/k/MatMul'"),
        ("", "dynamic", "", ""),
        ("transposed", "dynamic", "", "MatMulInteger '/layers.1/k/MatMul_quant'"),
        ("from_bfloat16", "", "DTYPE = torch.bfloat16", ""),
    ],
)
def test_each_export_of_an_encoder_gets_its_verdict(
    check, exported, tmp_path, fault, kind, setting, words
):
    (model := tmp_path / "encoder.py").write_text(f"{ENCODER.read_text()}{setting}\n")
    summary = check(model, exported(ENCODER, fault, kind), cases=None)
    assert summary.exit_status == int(bool(words)), summary.verdict
    assert not words or words in f"{summary.verdict} {summary.unexplained.note}"


@pytest.mark.parametrize(
    ("model", "kind", "fault"),
    [
        (ENCODER, "dynamic in 8 bits", "scale"),
        (ENCODER, "static", "transposed"),
        (ENCODER, "4 bits", "tanh"),
        (ENCODER, "dynamic", "stale_rows"),
        (CONVOLUTIONS, "float16", "elu"),
        (CONVOLUTIONS, "static", "elu"),
        (CONVOLUTIONS, "integer ops", "elu"),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_a_fault_under_the_noise_is_found_and_the_noise_is_no_fault(
    check, exported, model, kind, fault
):
    right = check(model, exported(model, "", kind))
    assert (right.exit_status, "judged node by node" in right.verdict) == (0, True), right.verdict
    assert check(model, exported(model, fault, kind)).exit_status == 1


def test_a_file_whose_products_may_saturate_is_right_by_itself(check, exported):
    summary = check(exported(ENCODER, "", "dynamic in 8 bits"), None)
    assert summary.exit_status == 0, summary.verdict


def in_branches(source, path):
    """As a merged decoder is: its weights lie outside an `If`, and all its nodes inside."""
    proto = onnx.load(source)
    graph, helper = proto.graph, onnx.helper
    body = helper.make_graph(graph.node, "body", [], graph.output)
    results = [port.name for port in graph.output]
    graph.ClearField("node")
    graph.node.append(helper.make_node("If", ["on"], results, then_branch=body, else_branch=body))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "on"))
    onnx.save(proto, path)
    return path


def test_a_file_is_read_and_followed_inside_its_branches(check, exported, tmp_path):
    right = check(ENCODER, in_branches(exported(ENCODER, "", "dynamic"), tmp_path / "m.onnx"))
    assert (right.exit_status, "judged node by node" in right.verdict) == (0, True), right.verdict
    path = in_branches(exported(ENCODER, "transposed", "dynamic"), tmp_path / "m.onnx")
    assert "'/layers.1/k/MatMul_quant'" in check(ENCODER, path).unexplained.note


def test_each_direction_of_a_quantized_lstm_has_its_own_scale(check, tmp_path):
    setup = "self.f = torch.nn.LSTM(8, 8, bidirectional=True)"
    model = model_file(tmp_path, "self.f(x)[0]", "(torch.randn(3, 1, 8),)", setup)
    file, path = read_file(model), tmp_path / "m.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(file["Model"](), file["inputs"](), path, dynamo=False)
    CONVERTERS["dynamic"](path, path, None)
    summary = check(model, path)
    assert (summary.exit_status, bool(summary.lossy)) == (0, True), summary.verdict


def test_an_op_of_onnx_alone_keeps_its_dtype_in_a_float16_model(check, tmp_path):
    nodes = "s = Softsign(x)  y = MatMul(s, x)"
    path = onnx_file(tmp_path, "(float16[2, 2] x) => (float16[2, 2] y)", nodes)
    assert check(path, None).exit_status == 0


def test_a_file_whose_precision_cannot_be_read_is_not_called_wrong(check, exported, monkeypatch):
    def unreadable(self, target):
        raise UnsupportedError("a newer schema")

    monkeypatch.setattr(ArtifactContents, "run", unreadable)
    summary = check(ENCODER, exported(ENCODER, "", "dynamic"))
    assert (summary.exit_status, "its precision is unknown" in summary.verdict) == (2, True)
    summary = check(ENCODER, exported(ENCODER, "stale_rows", ""))
    assert (summary.exit_status, "weights were not compared" in summary.verdict) == (2, True)


def test_a_fault_under_the_noise_of_a_file_with_no_inner_tensors_is_not_called_right(
    check, exported, monkeypatch
):
    monkeypatch.setattr("parityfuzz.checks.artifact.check.SHOW_TENSORS", ())
    path = exported(ENCODER, "scale", "dynamic in 8 bits")
    summary = check(ENCODER, path)
    assert (summary.exit_status, "give --min-cosine" in summary.verdict) == (2, True)
    assert check(ENCODER, path, min_cosine=0.5).exit_status == 0


def test_a_weight_must_lie_within_a_step(check, exported, tmp_path):
    proto = onnx.load(exported(ENCODER, "", "dynamic"))
    (table,) = (one for one in proto.graph.initializer if one.name == "words.weight_quantized")
    values = onnx.numpy_helper.to_array(table).copy()
    values[99, 0] ^= 2  # no input of the example reads it
    table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    onnx.save(proto, tmp_path / "m.onnx")
    assert "words.weight differs in 1 of 6,400" in check(ENCODER, tmp_path / "m.onnx").verdict


def test_the_cost_is_printed_and_the_user_may_bound_it(check, exported):
    path = exported(ENCODER, "", "4 bits")
    summary = check(ENCODER, path, min_cosine=0.99, min_top1=0.0)
    data = json.loads(json.dumps(check_json(summary), allow_nan=False))
    (output,), losses = data["outputs"], data["lossy"]["losses"]
    assert summary.exit_status == 0
    assert 20 < output["sqnr"] < 35
    assert [one["sqnr"] for one in losses] == sorted(one["sqnr"] for one in losses)
    assert losses[0]["name"].endswith(": linear")
    assert losses[0]["name"] in "\n".join(verdict_lines(summary))
    assert losses[0]["name"] in check_page(summary)
    bounded = check(ENCODER, path, min_cosine=0.9999)
    assert (bounded.exit_status, "under --min-cosine 0.9999" in bounded.verdict) == (1, True)


def onnx_file(folder, ports, nodes):
    text = f'<ir_version: 10, opset_import: ["" : 20]> model {ports} {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    return folder / "m.onnx"


def test_a_bound_on_top_1_is_kept_or_refused(check, tmp_path):
    path = onnx_file(tmp_path, "(float16[1, 2] x) => (float16[1, 2] y)", "y = Abs(x)")
    model = model_file(tmp_path, "x.abs()", "torch.tensor([[1.0, 1.0001]])")
    assert check(model, path).exit_status == 0
    assert "under --min-top1" in check(model, path, min_top1=1.0).verdict
    path = onnx_file(tmp_path, "(float[1] x) => (float[1] y)", "y = Abs(x)")
    with pytest.raises(BadInputError, match="would not be used"):
        check(model_file(tmp_path, "x.abs()", "torch.ones(1)"), path, min_top1=1.0)


@pytest.mark.parametrize(("size", "kept"), [(30, ()), (300, ("Mul 's'", "Sqrt 'y'"))])
def test_the_nodes_that_float16_cannot_hold_are_named(check, tmp_path, size, kept):
    path = onnx_file(tmp_path, "(float16[2] x) => (float16[2] y)", "s = Mul(x, x)  y = Sqrt(s)")
    model = model_file(tmp_path, "(x * x).sqrt()", f"torch.tensor([1.0, {size}])")
    assert check(model, path).lossy.keep_in_float32 == kept


def test_a_table_of_other_weights_is_the_first_wrong_node(check, tmp_path):
    nodes = "t = Constant<value = float[2, 3] {1, 5, 2, 7, 3, 4}>()  e = Gather(t, x)  y = Sin(e)"
    path = onnx_file(tmp_path, "(int64[2] x) => (float[2, 3] y)", nodes)
    setup = "self.f = torch.nn.Embedding(2, 3)"
    summary = check(model_file(tmp_path, "self.f(x).sin()", "torch.arange(2)", setup), path)
    assert "first wrong node: Gather 'e'" in summary.unexplained.note


def test_a_wrong_dtype_is_blamed_on_the_node_that_makes_it(check, tmp_path):
    path = onnx_file(
        tmp_path, "(float[2, 3] x) => (double[2, 3] y)", "e = Exp(x)  y = Cast<to = 11>(e)"
    )
    summary = check(model_file(tmp_path, "x.exp()"), path)
    assert (summary.exit_status, summary.unexplained.note) == (1, "the output comes from Cast 'y'")


def to_pte(model, inputs, folder, kind):
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(True, is_dynamic=kind == "dynamic")
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    prepared = prepare_pt2e(torch.export.export(model, inputs()).module(), quantizer)
    for _ in range(4):
        prepared(*inputs())
    program = torch.export.export(convert_pt2e(prepared), inputs())
    edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    (folder / "m.pte").write_bytes(edge.to_executorch().buffer)
    return folder / "m.pte"


def to_mlpackage(model, inputs, folder, kind):
    import coremltools as ct
    from coremltools.optimize import coreml as optimize

    program = torch.export.export(model, inputs()).run_decompositions({})
    package = ct.convert(program, skip_model_load=True, minimum_deployment_target=ct.target.iOS17)
    if kind == "int8":
        config = optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig(weight_threshold=64))
        package = optimize.linear_quantize_weights(package, config)
    package.save(str(folder / "m.mlpackage"))
    return folder / "m.mlpackage"


def to_ggml(model, inputs, folder, kind):
    lowering.save(lowering.lower(model, inputs(), weights_dtype=kind), folder / "m.json")
    return folder / "m.json"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("export", "kind", "model", "fault"),
    [
        (to_pte, "static", CONVOLUTIONS, "elu"),
        (to_pte, "dynamic", ENCODER, "stale_rows"),
        (to_mlpackage, "float16", ENCODER, "scale"),
        (to_mlpackage, "int8", CONVOLUTIONS, "elu"),
        (to_ggml, "Q8_0", ENCODER, "stale_rows"),
    ],
)
def test_each_format_declares_its_precision(check, tmp_path, export, kind, model, fault):
    file = runpy.run_path(str(model))
    for planted, status in (("", 0), (fault, 1)):
        path = export(file["Model"](planted).eval(), file["inputs"], tmp_path, kind)
        # Q8_0 leaves a quarter of this output with no useful tolerance, so it needs a bound.
        summary = check(model, path, min_cosine=0.5 if kind == "Q8_0" else None)
        assert (summary.exit_status, bool(summary.lossy)) == (status, True), summary.verdict
