"""A model of transformers gives the same logits in llama.cpp, and after it is saved and loaded."""

import pytest
from hypothesis import given, settings

from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.sandbox.launching import environment_of
from parityfuzz.settings import Settings
from parityfuzz.strategies.architecture import Mix, draw_architecture
from parityfuzz.targets.catalog import find_target

WELL_KNOWN = Mix(dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), 1.0))


def installed(target):
    """Drawing a case imports transformers, which a run that skips the target is spared."""
    is_built = environment_of(find_target(target), Settings()).is_built
    skip = pytest.mark.skipif(not is_built, reason=f"run `parityfuzz install {target}`")
    return pytest.param(target, marks=skip)


@pytest.mark.parametrize("target", [installed("llama-cpp"), installed("transformers-reload")])
@settings(max_examples=share(0.05))
@given(case=repeatable(lambda draw: draw_architecture(draw, WELL_KNOWN), count=4))
def test_a_model_keeps_its_logits(holds, target, case):
    holds(target, case)
