"""Fake int8, then a sum pool that the ONNX exporter gets wrong by a factor of 1,024."""

import torch

TARGET = "onnxruntime"


def q(x, scale=0.02):
    return (x / scale).round().clamp(-128, 127) * scale


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(torch.nn.Conv2d(c, 16, 3, padding=1) for c in (3, 16, 16))
        self.head = torch.nn.Linear(16, 10)

    def forward(self, x):
        for conv in self.convs:
            x = q(conv(x).relu())
        return self.head(torch.nn.functional.avg_pool2d(x, 32, divisor_override=1).flatten(1))


def inputs():
    return (torch.randn(1, 3, 32, 32),)
