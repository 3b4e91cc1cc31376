"""A program that was exported for a contiguous image reads a channels-last one as contiguous."""

import torch

TARGET = "executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.tanh()


def inputs():
    return (torch.randn(1, 3, 2, 2),)


def more_inputs():
    return [(torch.randn(1, 3, 2, 2).contiguous(memory_format=torch.channels_last),)]
