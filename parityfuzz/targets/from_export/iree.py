"""IREE's importer for torch.export, its compiler and its CPU runtime."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import iree.compiler
import iree.runtime
import torch
from iree.turbine import aot

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, DYNAMIC_STATE, QUANTIZED, STATE
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.refusals import NOT_IMPLEMENTED_ERROR, Refusal
from parityfuzz.targets.conditions import new_path, with_conditions
from parityfuzz.targets.graph_runs import SLOW_COMPILER

FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--mlir-disable-threading",
    "--mlir-print-ir-after-failure",
]


def through_iree(
    model: torch.nn.Module, inputs: Tensors, threads: int, loading: str, dynamic_shapes: Any = None
) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(aot.current_aot_decompositions())
    stage("convert")
    source = str(aot.export(exported).mlir_module)
    stage("compile")
    binary = iree.compiler.compile_str(source, target_backends=["llvm-cpu"], extra_args=FLAGS)
    stage("load")
    if threads > 1:
        iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    driver = "local-task" if threads > 1 else "local-sync"
    if loading == "file":
        Path(path := new_path("model.vmfb")).write_bytes(binary)
        del exported, source, binary
        module = iree.runtime.load_vm_flatbuffer_file(path, driver=driver)
    else:
        module = iree.runtime.load_vm_flatbuffer(binary, driver=driver)

    def run(*tensors: torch.Tensor) -> list[Any]:
        outputs = module.main(*(x.numpy() for x in tensors))
        return [y.to_host().copy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


_POLYNOMIALS = dict.fromkeys(("atan", "atan2"), 2.0**-17)  # MLIR approximates these


class Iree(Compiler):
    traits = Traits(
        Precision(per_op=_POLYNOMIALS, dtypes={"float64": "float32"}),
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        stretch=16,
        candidates=24,
        features=(DYNAMIC, STATE, QUANTIZED, DYNAMIC_STATE, DYNAMIC_QUANTIZED),
    )
    traits = with_conditions(traits, threads=0.3, loading=0.5, layout=0.05)
    refusals = (
        NOT_IMPLEMENTED_ERROR,
        Refusal(
            r"(?i)error: .*(legalize operation 'torch\.|unimplemented|unsupported|not supported)"
        ),
    )
    refused_dtypes = ("bfloat16",)
    projects = ("iree-turbine", "iree")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_iree

    def headline(self, message: str) -> str:
        found = re.search(r"(?:error|ERROR): (.*)|Assertion .*", message)
        return found[0] if found else message
