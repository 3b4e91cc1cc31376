"""Exits non-zero while the bug lives: NaN or infinity differs."""

import tempfile
from math import inf, nan
import ggml_compiler
import numpy as np
import torch

aten = torch.ops.aten


def compile_model(model, inputs, opt='O1'):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt=opt)
        session = ggml_compiler.Session(artifact.gguf, backend='cpu', n_threads=1)
    return lambda *tensors: list(session.run(*tensors).values())


class Model(torch.nn.Module):
    def forward(self, x0, x1, x2):
        v0 = aten.where.self(x1, x0, x2)
        return (v0,)


def inputs():
    x0 = torch.tensor([1.0])
    x1 = torch.tensor([True])
    x2 = torch.tensor([nan])
    return (x0, x1, x2)


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = outputs[0]
assert tuple(seen.shape) == (1,), seen.shape
seen = np.array(seen.tolist())
expected = np.array([1.0], 'float32')  # torch, in float64
np.testing.assert_array_equal(seen, expected)
