"""In float16 x * x overflows, so eager torch returns zeros where float64 does not. No back end
may pass with garbage.
"""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))
        self.half()

    def forward(self, x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * self.weight


def inputs():
    return (torch.tensor([[300.0, -400.0, 20.0, 1.0]]).half(),)
