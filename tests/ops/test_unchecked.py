import pytest
import torch

from parityfuzz.ops import aten


def weight_norm(length):
    return "_weight_norm.default", {"v": torch.ones(3, 2), "g": torch.ones(length, 1)}


def batch_norm(length):
    statistics = {"running_mean": torch.zeros(length), "running_var": torch.ones(length)}
    rest = {"weight": None, "bias": None, "momentum": 0.1, "eps": 1e-5}
    op = "_native_batch_norm_legit_no_training.default"
    return op, {"input": torch.ones(2, 3), **statistics, **rest}


def attention(length):
    x, value = torch.ones(1, 1, 3, 2), torch.ones(1, 1, length, 2)
    return "scaled_dot_product_attention.default", {"query": x, "key": x, "value": value}


def gru(length):
    params = [torch.ones(2 * length, 2)] * 2
    flags = dict.fromkeys(("has_biases", "train", "bidirectional", "batch_first"), False)
    given = {"input": torch.ones(1, 3, 2), "hx": torch.ones(1, 3, 2), "params": params}
    return "gru.input", given | flags | {"num_layers": 1, "dropout": 0.0}


@pytest.mark.parametrize("call", [weight_norm, batch_norm, attention, gru])
def test_an_operand_of_another_size_is_rejected_before_torch_reads_it(call):
    assert aten.call(*call(3))[0].numel() == 6
    with pytest.raises(ValueError, match="sizes of the operands"):
        aten.call(*call(4))


def test_a_norm_with_no_statistics_and_a_negative_count_are_rejected():
    norm = dict.fromkeys(("weight", "bias", "running_mean", "running_var"))
    norm |= {"input": torch.ones(2, 3), "training": False, "momentum": 0.1, "eps": 1e-5}
    repeat = {"self": torch.ones(3), "repeats": torch.tensor([9, -9, 2]), "output_size": 2}
    for op, given in (
        ("native_batch_norm.default", norm),
        ("repeat_interleave.self_Tensor", repeat),
    ):
        with pytest.raises(ValueError, match="do not match"):
            aten.call(op, given)


def test_an_lstm_with_short_biases_does_not_reach_onednn_which_would_read_past_them():
    params = [torch.ones(8, 2), torch.ones(8, 2), torch.ones(1), torch.ones(1)]
    flags = dict.fromkeys(("train", "bidirectional", "batch_first"), False) | {"has_biases": True}
    given = {"input": torch.ones(1, 1, 2), "hx": [torch.ones(1, 1, 2)] * 2, "num_layers": 1}
    short, whole = (
        aten.call("lstm.input", given | flags | {"params": some, "dropout": 0.0})[0]
        for some in (params, [*params[:2], torch.ones(8), torch.ones(8)])
    )
    assert torch.equal(short, whole)


def test_a_recurrent_layer_takes_no_further_axis():
    op, given = gru(3)
    wider = {name: given[name].unsqueeze(1) for name in ("input", "hx")}
    with pytest.raises(ValueError, match="do not match"):
        aten.call(op, given | wider)
