"""x times a tensor of ones returns the input itself, so a write to the result changes x; it
should be a new tensor.
"""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * torch.ones_like(x)


def inputs() -> tuple:
    return (torch.arange(3.0),)
