"""Each materialized function reads its own weights, and shared weights are stored once."""

import pytest
from hypothesis import given, settings

from parityfuzz.pytest_plugin import share
from parityfuzz.strategies import multifunction_calls, multifunction_programs

both_materializers = pytest.mark.parametrize("target", ["materializer", "coremltools-materializer"])


@both_materializers
@settings(max_examples=share(0.3))
@given(case=multifunction_programs())
def test_the_pass_keeps_weights_apart_in_memory_and_on_disk(holds, target, case):
    holds(target, case)


@both_materializers
@settings(max_examples=share(0.06))
@given(case=multifunction_calls(max_functions=2))
def test_each_function_asked_for_computes_what_its_source_did(holds, target, case):
    holds(target, case)
