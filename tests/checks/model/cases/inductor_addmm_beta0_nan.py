"""NaN in an addend that beta=0.0 should discard reaches the output."""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, c, a, b):
        return torch.addmm(c, a, b, beta=0.0)


def inputs():
    return (
        torch.tensor([1.0, float("nan"), 2.0]),
        torch.ones(1, 2),
        torch.arange(6.0).reshape(2, 3),
    )
