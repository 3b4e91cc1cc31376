"""Exits non-zero while the bug lives.

ValueError: input x0 has shape (1,), the model expects ()
"""

import tempfile

import ggml_compiler
import torch


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def inputs():
    x0 = torch.tensor(1.0)
    return (x0,)


def compile_model(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt="O1")
        session = ggml_compiler.Session(artifact.gguf, backend="cpu", n_threads=1)
    return lambda *tensors: list(session.run(*tensors).values())


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
