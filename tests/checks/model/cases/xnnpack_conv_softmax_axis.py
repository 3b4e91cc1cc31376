"""softmax(-1) after a convolution is taken over the wrong axis."""

import torch

TARGET = "xnnpack"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.c = torch.nn.Conv2d(2, 2, 1)

    def forward(self, x):
        return self.c(x).softmax(-1)


def inputs():
    torch.manual_seed(0)
    return (torch.randn(1, 2, 3, 4),)
