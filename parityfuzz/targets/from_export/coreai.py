"""Apple's Core AI converter, and the runtime that it ships for Linux."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from coreai.runtime import NDArray
from coreai_torch import TorchConverter, get_decomp_table

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.compiling.threaded import ThreadedCompiler
from parityfuzz.targets.graph_runs import NEAR_ONE, SLOW_COMPILER

NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}


async def loaded(program: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        async with program.save_asset(Path(folder, "model.aimodel")).executable() as model:
            return model.load_function("main")


def through_coreai(model: torch.nn.Module, inputs: Tensors) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs).run_decompositions(get_decomp_table())
    names = exported.graph_signature.user_inputs
    results = [f"output{i}" for i in range(len(exported.graph_signature.user_outputs))]
    stage("convert")
    program = TorchConverter().add_exported_program(exported, output_names=results).to_coreai()
    stage("load")
    function = asyncio.run(loaded(program))

    def run(*tensors: torch.Tensor) -> list[Any]:
        arrays = (NDArray(x.to(NARROWED.get(x.dtype, x.dtype)).numpy().copy()) for x in tensors)
        fed = dict(zip(names, arrays, strict=True))
        state = {name: fed.pop(name) for name in function.desc.state_names}
        outputs = asyncio.run(function(fed, state))
        return [outputs[name].numpy() for name in results]

    return run


class CoreAI(ThreadedCompiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE, dtypes={"int64": "int32", "float64": "float32"}),
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        stretch=16,
        instrument=("coreai_torch",),
    )
    refusal_words = r"(?i)NotImplemented|unsupported|not (yet )?support|only supports?"
    refused_dtypes = ("bfloat16",)
    threads_start_in = "load"
    projects = ("coreai-torch", "coreai-core")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_coreai
