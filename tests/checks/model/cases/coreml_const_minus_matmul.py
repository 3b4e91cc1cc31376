"""Fusing into linear swaps the operands of the subtraction."""

import torch

TARGET = "coreml"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.arange(12.0).reshape(3, 4))
        self.offset = torch.nn.Parameter(torch.tensor([1.0, 2.0, 3.0, 4.0]))

    def forward(self, x):
        return self.offset - torch.matmul(x, self.w)


def inputs():
    return (torch.arange(6.0).reshape(1, 1, 2, 3),)
