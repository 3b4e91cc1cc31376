"""A compiled graph computes what torch does, or the compiler says that it cannot."""

from collections import Counter

import pytest
from hypothesis import given, settings

from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.emit.onnx import PLAN_WEIGHTS
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph


def small_graph(draw):
    return draw_graph(draw, Plan(size=2), Counter())


# Options, and the features that go with them.
DIALECTS = [
    ({}, ()),
    ({"opset": 12, "terse": True, "auto_pad": True, "constants": "initializers"}, ()),
    ({"sizes": "operand", "value_info": True, "external_data": True}, ()),
    ({"torchscript": True, "opset": 17}, ()),
    ({"opset": 13}, ("dynamic",)),
    ({}, ("quantized",)),
]


def small_onnx_graph(draw):
    options, features = draw.choice(DIALECTS)
    plan = Plan(size=3, odds=Odds.parse(PLAN_WEIGHTS), features=features)
    return replace(draw_graph(draw, plan, Counter()), options=options)


@pytest.mark.parametrize("target", ["ggml-compiler", "onnxruntime"])
@settings(max_examples=share(0.2))
@given(case=repeatable(small_graph, count=12))
def test_an_exported_graph_agrees_with_torch(holds, target, case):
    holds(target, case)


@pytest.mark.parametrize("target", ["executorch", "xnnpack", "inductor"])
@settings(max_examples=share(0.04))
@given(case=repeatable(small_graph, count=3))
def test_a_slowly_compiled_graph_agrees_with_torch(holds, target, case):
    holds(target, case)


def large_graph(draw):
    odds = Odds.parse(PLAN_WEIGHTS | {"+large": 1.0})
    return draw_graph(draw, Plan(size=2, odds=odds), Counter())


@pytest.mark.parametrize(
    ("target", "conditions"),
    [
        ("ggml-compiler", {"layout": "sliced"}),
        ("onnxruntime", {"exporter": False, "loading": "file", "layout": "permuted"}),
        ("onnxruntime", {"exporter": False, "loading": "cache"}),
        ("xnnpack", {"loading": "file"}),
    ],
    ids=["ggml-compiler", "onnxruntime-file", "onnxruntime-cache", "xnnpack"],
)
@settings(max_examples=share(0.04))
@given(case=repeatable(large_graph, count=2))
def test_threads_files_and_layouts_change_no_result(holds, target, conditions, case):
    holds(target, replace(case, options={"threads": 4} | conditions))


@pytest.mark.parametrize("target", ["tract", "onnxslim"])
@settings(max_examples=share(0.2))
@given(case=repeatable(small_onnx_graph, count=12))
def test_a_written_onnx_model_agrees_with_torch(holds, target, case):
    holds(target, case)
