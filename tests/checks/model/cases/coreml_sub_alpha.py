"""The converter drops alpha of sub."""

import torch

TARGET = "coreml"


class Model(torch.nn.Module):
    def forward(self, a, b):
        return a.sub(b, alpha=3)


def inputs():
    return (torch.arange(4.0), torch.ones(4))
