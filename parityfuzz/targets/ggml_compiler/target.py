"""The ggml-compiler package: its compiler, its runtime, and the C++ that it emits."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable

import ggml_compiler
import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnavailableError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors, without_plumbing
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.compiling.shortcuts import Shortcut, cached
from parityfuzz.targets.conditions import with_conditions


def interpreted(model: torch.nn.Module, inputs: Tensors, opt: str, threads: int) -> Compiled:
    with tempfile.TemporaryDirectory() as folder:
        stage("compile")
        artifact = ggml_compiler.compile(model, inputs, folder, opt=opt)
        stage("load")
        session = ggml_compiler.Session(artifact.gguf, backend="cpu", n_threads=threads)
    return lambda *tensors: list(session.run(*tensors).values())


def emitted(model: torch.nn.Module, inputs: Tensors, opt: str, threads: int) -> Compiled:
    """The emitted runner fails unless the C++ and the runtime agree bit for bit."""
    with tempfile.TemporaryDirectory() as folder:
        stage("compile")
        artifact = ggml_compiler.compile(model, inputs, folder, opt=opt, emit=["cpp"], name="m")
        stage("load")
        session = ggml_compiler.Session(artifact.gguf, backend="cpu", n_threads=threads)
        stage("run")
        session.run(*inputs)
        stage("cpp")
        library = ggml_compiler.runtime.library_path()
        build = ["c++", "-std=c++17", "cpp/m.cpp", "cpp/main.cpp", "-o", "check", library]
        build += [f"-I{ggml_compiler.runtime.include_dir()}", f"-Wl,-rpath,{library.parent}"]
        for command in (
            build,
            ["./check", "model.gguf", "example_inputs.bin", "cpu", str(threads)],
        ):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{command[0]} failed: {done.stderr or done.stdout}")
    return lambda *tensors: list(session.run(*tensors).values())


# "Integers become i32, everything else f32 (bool masks as 0/1)": frontend/torch_export.py.
_DTYPES = dict.fromkeys(("int8", "uint8", "int16", "int64"), "int32") | dict.fromkeys(
    ("bool", "float16", "bfloat16", "float64"), "float32"
)

_TABLE = "ggml_compiler.frontend.torch_export:_decomp_table"


class GgmlCompiler(Compiler):
    traits = Traits(
        # ggml's softplus is log(1 + exp(x)), and mish is lowered through it.
        precision=Precision(dtypes=_DTYPES, error_of_one=("softplus", "mish")),
        options={"opt": ("O1", "O0", "O2"), "cpp": (False, True)},
        option_share={"cpp": 0.02},  # the C++ build takes as long as a hundred graphs
        # "O2: rewrites that change numerics at the ~1e-3 level": options.py.
        option_precision={"opt=O2": Precision(1e-3, absolute={"gelu": 1e-3}, dtypes=_DTYPES)},
        stretch=64,
        instrument=("ggml_compiler",),
    )
    traits = with_conditions(traits, threads=0.2, layout=0.05)
    refusals = (
        Refusal(kinds=("CompileError",), unless="produced shape"),
        # Its limits, where a later stage states them. The last are those on empty tensors.
        Refusal(r"cannot run these nodes|rank \d outside"),
        Refusal(r"is not \[N, C, H, W\]|batch dims of .* do not divide"),
        Refusal(r"gets a dim of 0|cannot tile \w+\[(\d+, )*0\b|slice \[(\d+), \2\) out of"),
    )
    offered_shortcuts = (
        *EXPORT,
        Shortcut("one decomposition table", {_TABLE: cached}, only_caches=True),
    )

    def __init__(self) -> None:
        os.environ["GGML_NO_BACKTRACE"] = "1"  # or a failed assertion starts gdb
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        if not self.option(case, "cpp"):
            return interpreted
        if not shutil.which("c++"):
            raise UnavailableError("its emitted C++ needs `c++` on the PATH: install g++ or clang")
        return emitted

    def preamble(self, case: Graph) -> list[str]:
        return ["import subprocess"] * bool(self.option(case, "cpp")) + [
            "import tempfile",
            "import ggml_compiler",
        ]

    def lowered_ops(self, case: Graph) -> list[str]:
        def compile_it() -> ggml_compiler.Artifact:
            model, inputs = to_module(case), aten.input_tensors(case)
            with tempfile.TemporaryDirectory() as folder:
                return ggml_compiler.compile(model, inputs, folder, opt=self.option(case, "opt"))

        stages = self.quickly(compile_it).program.stages.values()
        ops = (node.op for part in stages for node in part.nodes)
        return without_plumbing(ops, inert=(), glue=("cont", "reshape", "repeat"))
