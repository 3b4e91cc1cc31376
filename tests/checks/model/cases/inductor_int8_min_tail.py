"""min of all-positive int8 data returns a value smaller than any element."""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.min(), x.argmin()


def inputs():
    return ((torch.arange(37) * 7 % 37 + 3).to(torch.int8),)
