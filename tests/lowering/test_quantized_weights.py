import copy

import gguf
import numpy as np
import pytest
import torch
from torch import nn

from parityfuzz import lowering
from parityfuzz.lowering.blocks import QUANTIZED_TYPES, type_of

IDS = torch.tensor([[3, 1, 4, 1]])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(8, 256), nn.Linear(256, 6), nn.Linear(6, 3)).eval()


def stored(program):
    return {name: type_of(values) for name, values in program.weights.items()}


def as_read_by_gguf(model, path):
    """A copy of `model` with the weights of the file at `path`."""
    model = copy.deepcopy(model)
    for tensor in gguf.GGUFReader(path).tensors:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        weight = model.get_parameter(tensor.name)
        weight.data = torch.tensor(values).view(weight.shape)
    return model


@pytest.mark.parametrize(
    ("name", "runner"), [*((name, "interpreter") for name in QUANTIZED_TYPES), ("Q4_K", "cpp")]
)
def test_the_result_is_that_of_the_weights_in_the_file(loaded, tmp_path, name, runner):
    model = network()
    (seen,) = loaded(model, (IDS,), runner=runner, weights_dtype=name)(IDS)
    rounded = as_read_by_gguf(model, tmp_path / "model.gguf")
    np.testing.assert_allclose(seen, rounded(IDS).detach(), atol=0.01)  # ggml rounds activations
    weights = torch.stack([one[1].weight.detach().flatten() for one in (model, rounded)])
    assert 0.75 < torch.corrcoef(weights)[0, 1] < 1


def test_an_embedding_is_exact(loaded, tmp_path):
    model = network()[:1]
    (seen,) = loaded(model, (IDS,), weights_dtype="q4_0")(IDS)
    rounded = as_read_by_gguf(model, tmp_path / "model.gguf")
    np.testing.assert_array_equal(seen, rounded(IDS).detach())


def test_only_matrices_of_whole_blocks_and_bearable_values_are_quantized():
    model = network()
    assert stored(lowering.lower(model, (IDS,), weights_dtype="Q8_0")) == {
        **dict.fromkeys(("0.weight", "1.weight"), "Q8_0"),
        **dict.fromkeys(("1.bias", "2.weight", "2.bias"), "float32"),
    }
    model[0].weight.data[7, 0], model[1].weight.data[0, 0] = torch.nan, -1e9
    assert set(stored(lowering.lower(model, (IDS,), weights_dtype="Q8_0")).values()) == {"float32"}


def test_a_tied_weight_is_stored_once():
    model = nn.Sequential(nn.Embedding(8, 32), nn.Linear(32, 8, bias=False))
    model[1].weight = model[0].weight
    assert list(stored(lowering.lower(model, (IDS,), weights_dtype="Q5_1")).values()) == ["Q5_1"]


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e7])
def test_an_activation_that_ggml_cannot_round_fails_the_run(loaded, value):
    x = torch.ones(2, 32)
    model = loaded(nn.Linear(32, 4), (x,), weights_dtype="Q8_0")
    model(x)
    x[1, 5] = value
    with pytest.raises(lowering.UnsupportedOpError, match="quantized product"):
        model(x)


def test_a_row_of_no_whole_blocks_is_damage(tmp_path):
    program = lowering.lower(network()[:1], (IDS,), weights_dtype="Q8_0")
    lowering.save(program, tmp_path / "model.json")
    sizes = b"".join(size.to_bytes(8, "little") for size in (256, 8))
    swapped = (tmp_path / "model.gguf").read_bytes().replace(sizes, sizes[8:] + sizes[:8])
    (tmp_path / "model.gguf").write_bytes(swapped)
    with pytest.raises(lowering.CorruptWeightsError, match="list of tensors is damaged"):
        lowering.load(tmp_path / "model.json")
