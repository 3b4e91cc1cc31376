"""A loader whose weights file is wrong fails at load, and says which file or weight it is."""

import pytest
from hypothesis import given, settings

from parityfuzz.cases.sidecar import Layer, Model
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies import sidecar_accidents
from parityfuzz.strategies.sidecar import draw_accident

MODEL = Model((Layer(),))  # every target has exported this one by the time it starts


@settings(max_examples=share(0.3))
@given(case=sidecar_accidents(max_layers=2))
def test_our_gguf_loader_notices_every_accident(holds, case):
    holds("sidecar-ggml", case)


@pytest.mark.parametrize("system", ["executorch", "xnnpack", "onnxruntime", "shards"])
@settings(max_examples=share(0.1))
@given(case=repeatable(lambda draw: draw_accident(draw, MODEL), count=6))
def test_a_wrong_weights_file_is_refused_at_load(holds, system, case):
    holds(f"sidecar-{system}", case)
