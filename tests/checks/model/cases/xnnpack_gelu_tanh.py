"""The tanh form of gelu runs as the exact form."""

import torch

TARGET = "xnnpack"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.gelu(x, approximate="tanh")


def inputs():
    return (torch.linspace(-3.5, -2.0, 4),)
