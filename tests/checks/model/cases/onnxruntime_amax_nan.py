"""A max reduction drops NaN depending on its position."""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.amax(1)


def inputs():
    x = torch.arange(81.0).reshape(9, 9)
    x.fill_diagonal_(float("nan"))
    return (x,)
