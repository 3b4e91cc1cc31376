"""Exits non-zero while the bug lives: wrong values."""

import runpy
import sys
from math import inf, nan
from pathlib import Path
import numpy as np
import torch
from safetensors.numpy import load_file

aten = torch.ops.aten
stored = load_file(Path(__file__).with_name('repro.safetensors'))

sys.path.insert(0, '/home/user/project')
adapter = runpy.run_path('/home/user/project/broken.py')['run']


def compile_model(model, inputs):
    return lambda *tensors: adapter(model, tensors)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_parameter('a[0]:é', torch.nn.Parameter(torch.tensor([0.5], dtype=torch.bfloat16), requires_grad=False))

    def forward(self, x0, x1):
        c0 = getattr(self, 'a[0]:é')
        v0 = aten.add.Tensor(x0, c0, alpha=2)
        v1 = aten.clamp.default(v0, min=float('-inf'), max=4.0)
        def then_v3(p0):
            v8 = aten.sin.default(p0)
            return (v8,)
        def else_v3(p1):
            v9 = aten.cos.default(p1)
            return (v9,)
        if torch.compiler.is_compiling():
            (v3,) = torch.cond(x1, then_v3, else_v3, [v1])
        else:
            (v3,) = (then_v3 if x1 else else_v3)(*[v1])
        v4 = aten.sum.dim_IntList(v3, [1], dtype=torch.float32)
        return (v4,)


def inputs():
    x0 = torch.zeros(602, dtype=torch.float32).as_strided((2, 300), (1, 2), 2).copy_(torch.tensor(stored['x0']))
    x1 = torch.tensor(True)
    return (x0, x1)


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = outputs[0]
assert tuple(seen.shape) == (2,), seen.shape
seen = np.array(seen.tolist())
expected = np.array([-4.524548, -227.04074], 'float32')  # torch, in float64
tolerance = np.array([0.000295, 0.00487])
close = np.isclose(seen, expected, rtol=0, atol=tolerance, equal_nan=True)
assert close.all(), f"expected {expected}, but got {seen}"
