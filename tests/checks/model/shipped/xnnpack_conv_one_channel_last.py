"""A one-channel channels_last convolution lowers but fails at run time."""

import torch

TARGET = "xnnpack"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 2, 1)

    def forward(self, x):
        return self.conv(x)


def inputs() -> tuple:
    return (torch.arange(12.0).reshape(1, 1, 3, 4).to(memory_format=torch.channels_last),)
