"""From a .pte file, the delegate reads a slope that it has freed. From bytes it is right."""

import torch

TARGET = "xnnpack"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act = torch.nn.PReLU(3)

    def forward(self, x):
        return self.act(x)


def inputs():
    return (torch.randn(1, 3, 2, 2),)
