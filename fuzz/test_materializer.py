"""Each materialized function reads its own weights, and shared weights are stored once."""

import pytest
from hypothesis import given, settings

from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.weights import draw_model_case, draw_program_case

both_materializers = pytest.mark.parametrize("target", ["materializer", "coremltools-materializer"])


@both_materializers
@settings(max_examples=share(0.3))
@given(case=repeatable(lambda draw: draw_program_case(draw, draw.integer(2, 4)), count=12))
def test_the_pass_keeps_weights_apart_in_memory_and_on_disk(holds, target, case):
    holds(target, case)


@both_materializers
@settings(max_examples=share(0.05))
@given(case=repeatable(lambda draw: draw_model_case(draw, draw.integer(1, 2)), count=2))
def test_each_function_asked_for_computes_what_its_source_did(holds, target, case):
    holds(target, case)
