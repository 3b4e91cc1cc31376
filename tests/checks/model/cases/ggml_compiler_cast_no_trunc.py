"""A float to integer cast does not truncate."""

import torch

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.long().float()


def inputs():
    return (torch.tensor([1.7, -2.5]),)
