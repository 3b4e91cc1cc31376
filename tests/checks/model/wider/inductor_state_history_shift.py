"""Shifting a history buffer by one row smears row 0 over all rows: the second call gives 0, and
should give 2.
"""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.arange(4.0).repeat(32, 1).t().contiguous())

    def forward(self, x):
        y = x + self.history[-1]
        self.history[1:] = self.history[:-1].clone()
        return y


def inputs() -> tuple:
    return (torch.zeros(32),)


def more_inputs() -> list:
    return [(torch.zeros(32),)]
