"""A copy_ over a whole state converts under torch.export, and not under torch.jit.trace."""

import torch

TARGET = "coreml"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(4))

    def forward(self, x):
        self.level.copy_(self.level * 0.5 + x)
        return self.level * 1.0


def inputs():
    return (torch.ones(4),)


def more_inputs():
    return [(torch.ones(4),)]
