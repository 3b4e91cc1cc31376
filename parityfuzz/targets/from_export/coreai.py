"""Apple's Core AI converter, and the runtime that it ships for Linux."""

import asyncio
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from coreai.runtime import NDArray
from coreai_torch import TorchConverter, get_decomp_table

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_STATE, STATE
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.compiling.threaded import ThreadedCompiler
from parityfuzz.targets.graph_runs import IN_32_BITS, NEAR_ONE, SLOW_COMPILER

NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}


async def loaded(program: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        async with program.save_asset(Path(folder, "model.aimodel")).executable() as model:
            return model.load_function("main")


def as_array(tensor: torch.Tensor) -> Any:
    return NDArray(tensor.to(NARROWED.get(tensor.dtype, tensor.dtype)).numpy().copy())


def through_coreai(model: torch.nn.Module, inputs: Tensors, dynamic_shapes: Any = None) -> Compiled:
    """Core AI takes a buffer or an input that the model writes to as state, and not as output."""
    stage("export")
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(get_decomp_table())
    stage("convert")
    program = TorchConverter().add_exported_program(exported).to_coreai()
    stage("load")
    function = asyncio.run(loaded(program))
    stage("run")
    signature = exported.graph_signature
    ports = {buffer: port for port, buffer in signature.inputs_to_buffers.items()}
    written = {result: ports[buffer] for result, buffer in signature.buffers_to_mutate.items()}
    state = {ports[b]: as_array(model.get_buffer(b)) for b in signature.buffers_to_mutate.values()}
    written.update(signature.user_inputs_to_mutate)
    returned = [name for name in dict.fromkeys(signature.user_outputs) if name not in written]

    def run(*tensors: torch.Tensor) -> list[Any]:
        fed = dict(zip(signature.user_inputs, map(as_array, tensors), strict=True))
        state.update({name: fed.pop(name) for name in signature.user_inputs_to_mutate.values()})
        outputs = asyncio.run(function(fed, state))
        results = {result: state[port] for result, port in written.items()}
        results.update(zip(returned, map(outputs.get, function.desc.output_names), strict=True))
        return [results[name].numpy().copy() for name in signature.user_outputs]

    return run


class CoreAI(ThreadedCompiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE, dtypes=IN_32_BITS),
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        stretch=16,
        candidates=24,
        features=(DYNAMIC, STATE, DYNAMIC_STATE),
        instrument=("coreai_torch",),
    )
    refusals = (NOT_SUPPORTED, Refusal("unable to handle call function op"))
    refused_dtypes = ("bfloat16",)
    threads_start_in = "load"
    projects = ("coreai-torch", "coreai-core")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_coreai

    def headline(self, message: str) -> str:
        return re.sub(r"at #debuginfo\.location<.*?\]>: ", "", message)
