"""Exits non-zero while the bug lives: TypeError: Got unsupported ScalarType DTYPE."""

import tempfile
import ggml_compiler
import torch


def compile_model(model, inputs, opt='O1'):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt=opt)
        session = ggml_compiler.Session(artifact.gguf, backend='cpu', n_threads=1)
    return lambda *tensors: list(session.run(*tensors).values())


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def inputs():
    x0 = torch.tensor([1.0], dtype=torch.bfloat16)
    return (x0,)


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
