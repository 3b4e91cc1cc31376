"""where() is a multiply-add, so NaN or inf in the branch not taken leaks out."""

import torch

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.where(x > 0, x.log(), x)


def inputs():
    return (torch.tensor([-1.0, 2.0]),)
