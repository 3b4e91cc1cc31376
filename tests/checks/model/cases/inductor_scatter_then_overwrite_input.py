"""A scatter result is clobbered by a later in-place fill of its input."""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, base, row):
        patched = torch.select_scatter(base, row, 0, 1)
        base.fill_(9.0)
        return patched


def inputs():
    return (torch.arange(6.0).reshape(3, 2), torch.tensor([-1.0, -2.0]))
