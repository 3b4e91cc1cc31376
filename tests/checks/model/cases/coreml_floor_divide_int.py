"""Integer floor_divide converts to a float result."""

import torch

TARGET = "coreml"


class Model(torch.nn.Module):
    def forward(self, a, b):
        return a.floor_divide(b)


def inputs():
    return (torch.tensor([9, -9, 4], dtype=torch.int32), torch.tensor([2, 4, 3], dtype=torch.int32))
