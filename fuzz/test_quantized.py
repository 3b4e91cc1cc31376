"""A quantized graph is within a step of torch, and ggml reads a quantized weight as gguf does."""

from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings

from parityfuzz.cases.plan import DYNAMIC, QUANTIZED, Plan
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies import quantized_blocks
from parityfuzz.strategies.graph import draw_graph


def small_graph(draw, features=(QUANTIZED,)):
    """With room for a layer between its quantize and dequantize ops."""
    return draw_graph(draw, Plan(size=6, features=features), Counter())


@pytest.mark.parametrize("target", ["onnxruntime", "executorch", "xnnpack"])
@settings(max_examples=share(0.05))
@given(case=repeatable(small_graph, count=4))
def test_a_quantized_graph_agrees_with_torch(holds, target, case):
    holds(target, case)


@settings(max_examples=share(0.01))
@given(case=repeatable(partial(small_graph, features=(DYNAMIC, QUANTIZED)), count=1))
def test_a_quantized_graph_agrees_with_torch_at_every_size(holds, case):
    holds("xnnpack", case)


# Core ML returns no 8-bit output and quantizes no channel, so it refuses most of these, at no cost.
@settings(max_examples=share(0.2))
@given(case=repeatable(small_graph, count=20))
def test_core_ml_converts_a_quantized_graph(holds, case):
    holds("coreml", case)


@given(case=quantized_blocks())
def test_ggmls_kernels_agree_with_ggufs_dequantization(holds, case):
    holds("ggml-blocks", case)
