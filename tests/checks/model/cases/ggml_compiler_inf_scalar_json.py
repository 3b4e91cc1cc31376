"""An infinite scalar is written as invalid JSON, so the model cannot be loaded."""

import torch

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, x):
        return x + float("-inf")


def inputs():
    torch.manual_seed(0)
    return (torch.randn(2),)
