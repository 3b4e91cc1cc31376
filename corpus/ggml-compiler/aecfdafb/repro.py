"""Exits non-zero while the bug lives.

TypeError: Got unsupported ScalarType BFloat16
"""

import tempfile

import ggml_compiler
import torch


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def inputs():
    x0 = torch.tensor([1.0], dtype=torch.bfloat16)
    return (x0,)


def compile_model(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt="O1")
        session = ggml_compiler.Session(artifact.gguf, backend="cpu", n_threads=1)
    return lambda *tensors: list(session.run(*tensors).values())


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
