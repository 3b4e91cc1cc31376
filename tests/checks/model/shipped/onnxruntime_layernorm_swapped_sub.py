"""mean - x in place of x - mean: ONNX Runtime fuses it into LayerNorm all the same, and flips the
sign.
"""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
        self.b = torch.nn.Parameter(torch.tensor([3.0, 4.0]))

    def forward(self, x):
        d = x.mean(1, keepdim=True) - x
        return d / (d.pow(2).mean(1, keepdim=True) + 0.5).sqrt() * self.w + self.b


def inputs():
    return (torch.tensor([[1.0, 2.0]]),)
