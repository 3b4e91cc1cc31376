"""cat scrambles channels_last data without an error."""

import torch

TARGET = "executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cat((x, x * x), 1)


def inputs():
    return (torch.arange(24.0).reshape(1, 3, 2, 4).contiguous(memory_format=torch.channels_last),)
