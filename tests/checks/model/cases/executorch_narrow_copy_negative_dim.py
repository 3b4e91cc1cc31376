"""narrow_copy with a negative dim aborts the runtime."""

import torch

TARGET = "executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.narrow_copy(x, -1, 1, 2)


def inputs():
    return (torch.arange(8.0).reshape(2, 4),)
