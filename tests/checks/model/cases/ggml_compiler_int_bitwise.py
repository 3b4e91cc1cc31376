"""Bitwise and on integers is lowered as a product (or, not: also as if boolean)."""

import torch

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (x & y).float()


def inputs():
    return (torch.tensor([6, 5]), torch.tensor([3, 4]))
