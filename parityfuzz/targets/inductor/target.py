"""torch.compile with Inductor's C++ back end."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator

import torch
import torch._dynamo.exc
import torch._inductor.config
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.exc import CppCompileError

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.targets.base import UnavailableError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import first_line
from parityfuzz.targets.graph_runs import SLOW_COMPILER, observe_rounds
from parityfuzz.targets.inductor.shortcuts import KERNELS
from parityfuzz.targets.passes import Optimizer


def compiled(
    model: torch.nn.Module, inputs: Tensors, dynamic: bool, freezing: bool, patterns: bool
) -> Compiled:
    torch.compiler.reset()
    torch._inductor.config.freezing = freezing
    torch._inductor.config.pattern_matcher = patterns
    optimized = torch.compile(model, fullgraph=True, dynamic=dynamic)
    learns = torch.is_grad_enabled() and any(
        x.requires_grad for x in (*inputs, *model.parameters())
    )
    return optimized if learns else torch.no_grad()(lambda *tensors: optimized(*tensors))


def _reason(error: Exception) -> Exception | None:
    """Dynamo's wrapper and a failed build each begin alike, whatever went wrong."""
    inner: Exception | None = getattr(error, "inner_exception", None)
    build = inner or error
    if isinstance(build, CppCompileError) and (line := re.search(r" error: (.*)", build.output)):
        return RuntimeError(f"the generated C++ does not compile: {line[1]}")
    return inner


class Inductor(Compiler):
    traits = Traits(
        # codegen/cpp.py spells out log((1 + x) / (1 - x)) and exp(x) - 1, which is also how torch
        # defines the ELUs. ATen's vector erf is 1 minus a polynomial times exp(-x * x).
        Precision(error_of_one=("atanh", "celu", "elu", "selu", "erf")),
        options={"dynamic": (False, True), "freezing": (False, True), "patterns": (True, False)},
        option_share={"dynamic": 0.15, "freezing": 0.3, "patterns": 0.1},
        weights=SLOW_COMPILER,
        pack=16,
        stretch=16,
        instrument=("torch._inductor.fx_passes", "torch._inductor.lowering"),
    )
    shows_inputs = True
    offered_shortcuts = KERNELS
    projects = ("torch (Dynamo and AOTAutograd)", "torch._inductor")

    def __init__(self) -> None:
        compiler = torch._inductor.config.cpp.cxx[-1]
        if not shutil.which(compiler):
            raise UnavailableError(f"there is no {compiler!r} on the PATH: install it, or set CXX")
        # The warm-up leaves the precompiled header there, and the engine deletes what follows.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(tempfile.gettempdir(), "inductor")
        torch._inductor.config.compile_threads = 1
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return compiled

    def preamble(self, case: Graph) -> list[str]:
        return ["import torch", "import torch._inductor.config"]

    def refusal(self, error: BaseException) -> str:
        refused = isinstance(error, torch._dynamo.exc.Unsupported | torch._dynamo.exc.UserError)
        return first_line(error) if refused else ""

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.inductor.passes import patterns

        return [patterns()]

    def run_as_exported(self, case: Graph) -> Observation:
        torch.compiler.reset()
        dynamic = bool(self.option(case, "dynamic"))
        model = torch.compile(to_module(case), fullgraph=True, dynamic=dynamic, backend="aot_eager")
        with self.telling_refusals(case):
            return observe_rounds(case, model, shows_inputs=True)

    def environment(self) -> dict[str, str]:
        return {"vector instructions": str(pick_vec_isa())} | super().environment()

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        with super().telling_refusals(graph):
            try:
                yield
            except (torch._dynamo.exc.TorchDynamoException, CppCompileError) as error:
                stage("compile")  # it compiles within the first call
                error.__cause__ = _reason(error) or error.__cause__
                raise
