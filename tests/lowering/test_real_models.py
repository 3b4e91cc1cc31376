import pytest

from benchmarks.lowering_models import MODELS, errors


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "resnet-50"])
def test_a_real_model_matches_torch_in_both_runners(name):
    measured = errors(*MODELS[name]())
    assert measured.interpreter == measured.cpp < 1e-5 * measured.largest_output
