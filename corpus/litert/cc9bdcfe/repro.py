"""Exits non-zero while the bug lives.

NaN or infinity differs
"""

from math import inf, nan

import litert_torch
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer('c0', torch.tensor([inf]))

    def forward(self, x0):
        return (self.c0,)


def inputs():
    x0 = torch.tensor([1.0])
    return (x0,)


def compile_model(model, inputs):
    converted = litert_torch.convert(model, inputs, enable_x64=True)
    return lambda *xs: converted(*(x.numpy().copy() for x in xs))


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected, rtol=0, atol=0)
