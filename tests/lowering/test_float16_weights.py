import copy

import numpy as np
import pytest
import torch
from torch import nn

from parityfuzz import lowering

IDS = torch.tensor([[3, 1, 4, 1]])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(64, 32), nn.Conv1d(4, 4, 3), nn.Linear(30, 16)).eval()


def stored(program):
    return {name: values.dtype.name for name, values in program.weights.items()}


@pytest.mark.parametrize("runner", ["interpreter", "cpp"])
def test_the_result_is_that_of_the_rounded_weights_in_float32(loaded, runner):
    model = network()
    rounded = copy.deepcopy(model)
    for weight in rounded.parameters():
        weight.data = weight.data.half().float() if weight.ndim > 1 else weight.data
    (seen,) = loaded(model, (IDS,), runner=runner, weights_dtype="float16")(IDS)
    np.testing.assert_allclose(seen, rounded(IDS).detach(), atol=1e-6)
    assert np.abs(seen - model(IDS).detach().numpy()).max() > 1e-5


def test_the_file_is_about_half_as_large(tmp_path):
    for dtype in ("float32", "float16"):
        program = lowering.lower(network(), (IDS,), weights_dtype=dtype)
        lowering.save(program, tmp_path / f"{dtype}.json")
    full, half = ((tmp_path / f"{dtype}.gguf").stat().st_size for dtype in ("float32", "float16"))
    assert half < 0.55 * full


def test_a_float16_model_is_stored_as_it_is():
    assert set(stored(lowering.lower(network().half(), (IDS,))).values()) == {"float16"}
    assert set(stored(lowering.lower(network(), (IDS,))).values()) == {"float32"}


def test_large_values_survive_in_weights_and_in_inputs(loaded):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[0].weight.data, model[1].weight.data = torch.eye(2), torch.eye(2) * -1e9
    x = torch.tensor([[1e6, 1.0001]])
    program = lowering.lower(model, (x,), weights_dtype="float16")
    assert stored(program) == {"0.weight": "float16", "1.weight": "float32"}
    np.testing.assert_array_equal(loaded(model, (x,), weights_dtype="float16")(x)[0], x * -1e9)


def test_another_dtype_is_refused():
    with pytest.raises(lowering.LoweringError, match=r"weights_dtype.*'int8'"):
        lowering.lower(network(), (IDS,), weights_dtype="int8")
