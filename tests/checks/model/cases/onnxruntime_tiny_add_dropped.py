"""Adding a small constant (an epsilon) is optimised away as if it were zero."""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def forward(self, x):
        return (x + 1e-9).log()


def inputs():
    return (torch.tensor([0.0, 1e-9, 1.0]),)
