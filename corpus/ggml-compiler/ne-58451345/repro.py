"""Exits non-zero while the bug lives: wrong values."""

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
    def forward(self, x0):
        v0 = aten.ne.Scalar(x0, 1)
        return (v0,)


def inputs():
    x0 = torch.tensor([nan])
    return (x0,)


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = outputs[0]
assert tuple(seen.shape) == (1,), seen.shape
seen = np.array(seen.tolist())
expected = np.array([True], 'bool')  # torch, in float64
np.testing.assert_array_equal(seen, expected)
