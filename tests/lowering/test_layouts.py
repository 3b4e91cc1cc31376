"""Permutations that move past elementwise ops, and the convolutions that rely on it."""

import numpy as np
import pytest
import torch
from torch import nn

from parityfuzz import lowering
from parityfuzz.lowering.rules import convolutions


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.shared = nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, padding=1)
        self.norm, self.last = nn.BatchNorm2d(4), nn.Conv2d(4, 2, 1)
        self.norm.running_mean.normal_()

    def forward(self, x):
        x = self.first(x).relu()
        return self.last(self.shared(self.norm(self.shared(x)).add_(x).relu_()))


@pytest.mark.parametrize("limit", [convolutions._UNFOLDED_FLOATS, 0], ids=["unfolded", "direct"])
def test_a_conv_net_is_right_on_both_paths(loaded, monkeypatch, limit):
    monkeypatch.setattr(convolutions, "_UNFOLDED_FLOATS", limit)
    model, x = Residual().eval(), torch.randn(2, 3, 9, 6)
    np.testing.assert_allclose(loaded(model, (x,))(x)[0], model(x).detach(), atol=1e-5)


def test_a_conv_net_permutes_only_at_its_ends_and_stores_a_shared_weight_once():
    program = lowering.lower(Residual().eval(), (torch.randn(2, 3, 9, 6),))
    assert [call.function for call in program.calls].count("ggml_permute") == 2
    assert sum(name.startswith("shared.weight") for name in program.weights) == 1


class Attention(nn.Module):
    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(x, x, x).transpose(0, 1) * 2


def test_a_guard_survives_when_its_permutation_is_undone(loaded):
    x = torch.randn(2, 3, 4)
    with pytest.raises(lowering.UnsupportedOpError, match="not finite"):
        loaded(Attention(), (x,))(x / 0)
