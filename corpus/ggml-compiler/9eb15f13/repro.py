"""Exits non-zero while the bug lives: GgmlCompilerRuntimeError: cannot read GGUF _."""

import tempfile
import ggml_compiler
import torch


def compile_model(model, inputs, opt='O1'):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt=opt)
        session = ggml_compiler.Session(artifact.gguf, backend='cpu', n_threads=1)
    return lambda *tensors: list(session.run(*tensors).values())


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer('c0', torch.tensor([[[[[1.0]]]]]))

    def forward(self):
        c0 = self.c0
        return (c0,)


def inputs():
    return ()


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
