"""The ONNX that we write is valid, and means what the graph means."""

import re
import subprocess
import sys
from collections import Counter

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.onnx import PLAN_WEIGHTS, NoRuleError, to_text, weights_of
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.sandbox.session import Session
from tests.graphs import normal, traced

onnx = pytest.importorskip("onnx")
DIRECT = Traits(
    options={"exporter": (True, False), "terse": (False, True), "auto_pad": (False, True)}
    | {"opset": (22, 11, 12, 13, 17), "sizes": ("fixed", "zeros", "operand", "input")},
    option_share={"exporter": 1.0},
    option_weights={"exporter=False": PLAN_WEIGHTS},
)


def drawn(count, size):
    plan = Plan(size, Odds.parse({"+non_finite": 0.0}))
    return [draw_case(FAMILY, DIRECT, plan, 1, index, Counter()) for index in range(count)]


def written(graphs):
    for graph in graphs:
        try:
            yield graph, to_text(graph)
        except NoRuleError:
            continue


def test_nearly_every_graph_drawn_for_it_is_written_and_well_typed():
    models = list(written(drawn(400, size=10)))
    assert len(models) > 380
    for graph, text in models:
        proto = onnx.parser.parse_model(text)
        for name, leaf in weights_of(graph).items():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(leaf.value.numpy(), name))
        onnx.checker.check_model(proto, full_check=True)


@pytest.mark.parametrize(
    ("function", "usual", "terse"),
    [
        (torch.ops.aten.linear.default, "MatMul (", "Gemm <transB = 1> (x0, x1, x2)"),
        (
            lambda x, y, b: torch.ops.aten.addmm.default(b, x, y),
            "Gemm <alpha = 1.0, beta = 1.0> (",
            "Gemm (",
        ),
    ],
)
def test_a_terse_model_has_one_op_and_no_default(function, usual, terse):
    graph = traced(function, normal(3, 3), normal(3, 3), normal(3))
    assert usual in to_text(graph)
    assert terse in to_text(replace(graph, options={"terse": True}))


def test_a_gemm_without_attributes_is_drawn_before_a_reshape_and_a_gain():
    plan = Plan(odds=Odds.parse({"dense layer": 1}))
    traits = replace(DIRECT, options={"exporter": (True, False), "terse": (False, True)})
    graphs = (draw_case(FAMILY, traits, plan, 1, index, Counter()) for index in range(150))
    fused = r"(\w+) = Gemm (<transB = 1> )?\(.*\n.*\n  (\w+) = Reshape \(\1,.*\n.*= Mul \(.*\3"
    assert any(re.search(fused, text) for _, text in written(graphs))


@pytest.mark.parametrize(
    "graph",
    [
        traced(torch.ops.aten.lgamma.default, normal(2)),
        traced(torch.ops.aten.relu.default, normal(2).bfloat16()),
        traced(torch.ops.aten.relu.default, normal(0)),
        traced(lambda x: torch.ops.aten.elu.default(x, scale=2), normal(2)),
    ],
)
def test_what_has_no_rule_is_left_to_the_exporter(graph):
    with pytest.raises(NoRuleError):
        to_text(graph)


@pytest.fixture(scope="module")
def session():
    pytest.importorskip("onnxruntime")
    with Session("onnxruntime") as session:
        yield session


def test_the_runtime_agrees_with_torch_on_what_we_write(session):
    graphs = [graph for graph, _ in written(drawn(600, size=2))]
    finite = [g for g in graphs if all(x.isfinite().all() for x in aten.run_eagerly(g).values())]
    verdicts = [verdict for _, verdict in session.each_verdict(finite)]
    assert [FAMILY.describe(g) for g, v in zip(finite, verdicts, strict=True) if v.failures] == []
    assert sum(verdict.passed for verdict in verdicts) > 550


def transposed_times_vector(matrix, vector):
    """ONNX Runtime loses this transpose when it fuses the two."""
    return torch.ops.aten.mv.default(torch.ops.aten.transpose.int(matrix, 0, 1), vector)


def test_a_reproducer_holds_the_model_as_text(session, tmp_path):
    graph = traced(transposed_times_vector, normal(2, 2), normal(2))
    graph = replace(graph, options={"exporter": False})
    [failure] = session.fresh_verdict(graph).failures
    files = session.family.repro(graph, failure, session.traits, session.repro_part(graph))
    assert b"\n  t0_0 = Transpose" in files["repro.py"]
    done = subprocess.run([sys.executable, "-"], input=files["repro.py"], capture_output=True)
    assert b"\nAssertionError" in done.stderr
    assert b"torch" not in files["repro.py"]
