"""torch.compile with Inductor's C++ back end."""

import copy
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch._functorch import config as autograd_config
from torch._inductor import codecache
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch.backends.cpu import get_cpu_capability

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.base import UnavailableError, UnsupportedError
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.conditions import LOADING, with_conditions
from parityfuzz.targets.graph_runs import EVERY_DTYPE, SLOW_COMPILER, observe_rounds
from parityfuzz.targets.inductor.dynamo import (
    FEATURES,
    PYTHON_NUMBERS,
    RIGHT_EAGERLY,
    DynamoCompiler,
    as_users_compile,
    through_dynamo,
)
from parityfuzz.targets.inductor.shortcuts import ONE_BUILD
from parityfuzz.targets.passes import Optimizer
from parityfuzz.targets.user_cache import kept_between_runs


def compiled(
    model: torch.nn.Module,
    inputs: Tensors,
    dynamic: bool,
    freezing: bool,
    patterns: bool,
    threads: int,
    loading: str,
    dynamic_shapes: Any = None,
) -> Compiled:
    torch._inductor.config.freezing = freezing
    torch._inductor.config.pattern_matcher = patterns
    if loading == "cache":
        twin, given = copy.deepcopy((model, inputs))
        fill_cache(through_dynamo(twin, given, "inductor", dynamic, threads, dynamic_shapes), given)
    return through_dynamo(model, inputs, "inductor", dynamic, threads, dynamic_shapes)


def compiled_as_users_do(
    model: torch.nn.Module,
    inputs: Tensors,
    dynamic: bool,
    freezing: bool,
    patterns: bool,
    threads: int,
    loading: str,
    dynamic_shapes: Any = None,
) -> Compiled:
    torch._inductor.config.freezing = freezing
    torch._inductor.config.pattern_matcher = patterns
    if loading == "cache":
        twin, given = copy.deepcopy((model, inputs))
        fill_cache(as_users_compile(twin, "inductor", dynamic, threads, dynamic_shapes), given)
    return as_users_compile(model, "inductor", dynamic, threads, dynamic_shapes)


def fill_cache(run: Compiled, inputs: Tensors) -> None:
    """A graph with gradients is stored only once its backward graph is compiled too."""
    if outputs := [y for y in run(*inputs) if getattr(y, "requires_grad", False)]:
        torch.autograd.backward(outputs, [torch.ones_like(y) for y in outputs])


class Inductor(DynamoCompiler):
    traits = Traits(
        # codegen/cpp.py spells out log((1 + x) / (1 - x)) and exp(x) - 1, which is also how torch
        # defines the ELUs. ATen's vector erf is 1 minus a polynomial times exp(-x * x).
        Precision(error_of_one=("atanh", "celu", "elu", "selu", "erf")),
        options={"dynamic": (False, True), "freezing": (False, True), "patterns": (True, False)},
        option_share={"dynamic": 0.15, "freezing": 0.3, "patterns": 0.1},
        features=FEATURES,
        weights=PYTHON_NUMBERS | SLOW_COMPILER | EVERY_DTYPE,
        pack=16,
        stretch=16,
        candidates=24,
        controls=RIGHT_EAGERLY,
        instrument=("torch._inductor.fx_passes", "torch._inductor.lowering"),
    )
    traits = with_conditions(traits, threads=0.25, loading=0.1, layout=0.1, sources=("cache",))
    offered_shortcuts = (ONE_BUILD,)
    projects = ("torch (Dynamo and AOTAutograd)", "torch._inductor")

    def __init__(self) -> None:
        compiler = torch._inductor.config.cpp.cxx[-1]
        if not (program := shutil.which(compiler)):
            raise UnavailableError(f"there is no {compiler!r} on the PATH: install it, or set CXX")
        # The warm-up leaves the precompiled header there, and the engine deletes what follows.
        folder = Path(tempfile.gettempdir(), "inductor")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
        codecache._HEADER_DIR = str(folder / "precompiled_headers")  # fixed as it is imported
        torch._inductor.config.compile_threads = 1
        # Inductor names the header by a hash of all that it includes, so none is ever stale.
        built_for = (
            torch.__file__,
            torch.__version__,
            get_cpu_capability(),
            os.stat(program).st_mtime,
        )
        with kept_between_runs(folder, "inductor", repr(built_for)):
            super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return compiled if case.outputs else compiled_as_users_do  # a module has no graph

    def run(self, case: Graph) -> Observation:
        """Workers share the cache's folder, and no case may find what another one has left."""
        tag = uuid.uuid4().hex
        with torch.compiler.config.patch(cache_key_tag=tag):  # type: ignore[attr-defined]
            if self.option(case, LOADING) != "cache":
                return super().run(case)
            with (  # the watch on patterns turns these off
                torch._inductor.config.patch(fx_graph_cache=True),
                autograd_config.patch(enable_autograd_cache=True),
            ):
                return super().run(case)

    def compile_module(
        self, case: Graph, model: Any, inputs: Tensors, dynamic_shapes: Any = None
    ) -> Compiled:
        try:
            if self.option(case, LOADING) == "cache":
                copy.deepcopy(model)
        except Exception as error:
            raise UnsupportedError(f"no copy of the model can fill the cache: {error}") from error
        return super().compile_module(case, model, inputs, dynamic_shapes)

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.inductor.passes import patterns

        return [patterns()]

    def run_as_exported(self, case: Graph) -> Observation:
        model, dynamic = to_module(case), bool(self.option(case, "dynamic"))
        inputs, shapes = aten.input_tensors(case), sizes.dynamic_shapes(case)
        with self.telling_refusals(case):
            run = through_dynamo(model, inputs, "aot_eager", dynamic, 1, shapes)
            return observe_rounds(case, run, shows_inputs=True, model=model)

    def environment(self) -> dict[str, str]:
        return {"vector instructions": str(pick_vec_isa())} | super().environment()
