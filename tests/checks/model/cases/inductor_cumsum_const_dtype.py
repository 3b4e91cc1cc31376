"""cumsum of an in-graph constant tensor loses the requested dtype."""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, x):
        steps = torch.full((3, 5), 2, dtype=torch.int32).cumsum(-1, dtype=torch.float32)
        return steps, x + 1


def inputs():
    return (torch.arange(3.0),)
