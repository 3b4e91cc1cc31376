"""Exits non-zero while the bug lives.

MLIRError: Verification failed:
"""

import litert_torch
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer('c0', torch.tensor([1], dtype=torch.uint8))

    def forward(self, x0):
        return (x0 * 3, self.c0 * 3)


def inputs():
    x0 = torch.tensor([2.0])
    return (x0,)


NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}


def compile_model(model, inputs):
    litert_torch.convert(model, inputs, enable_x64=False)
    fed_as = NARROWED


compile_model(Model().eval(), inputs())
