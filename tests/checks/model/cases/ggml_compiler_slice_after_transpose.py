"""A slice of a transposed tensor reads the wrong elements: the view drops the innermost stride."""

import torch

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.t()[1:]


def inputs():
    return (torch.arange(12.0).reshape(3, 4),)
