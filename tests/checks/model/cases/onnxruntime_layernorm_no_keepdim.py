"""A look-alike with keepdim=False is fused into a real layer norm."""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.5, 2.0, 3.0]))
        self.shift = torch.nn.Parameter(torch.tensor([0.1, 0.2, 0.3]))

    def forward(self, x):
        c = x - x.mean(-1, keepdim=False)
        n = c / (c.pow(2).mean(-1, keepdim=False) + 1e-5).sqrt()
        return n * self.gain + self.shift


def inputs():
    return (torch.tensor([[1.0, 2.0, 7.0], [0.0, -3.0, 4.0], [9.0, 5.0, 6.0]]),)
