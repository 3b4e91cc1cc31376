"""Exits non-zero while the bug lives.

RuntimeError: c++ failed: cpp/m.cpp: In function  int {anonymous}::build_forward(ggml_compiler_stage_build*) :
"""

import subprocess
import tempfile

import ggml_compiler
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_parameter('delete', torch.nn.Parameter(torch.tensor([1.0]), requires_grad=False))

    def forward(self):
        return (self.delete,)


def inputs():
    return ()


def compile_model(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        artifact = ggml_compiler.compile(model, inputs, folder, opt="O1", emit=["cpp"], name="m")
        session = ggml_compiler.Session(artifact.gguf, backend="cpu", n_threads=1)
        session.run(*inputs)
        library = ggml_compiler.runtime.library_path()
        build = ["c++", "-std=c++17", "cpp/m.cpp", "cpp/main.cpp", "-o", "check", library]
        build += [f"-I{ggml_compiler.runtime.include_dir()}", f"-Wl,-rpath,{library.parent}"]
        for command in (build, ["./check", "model.gguf", "example_inputs.bin", "cpu", "1"]):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{command[0]} failed: {done.stderr or done.stdout}")


compile_model(Model().eval(), inputs())
