"""TVM's importer from torch.export to Relax, and its LLVM back end."""

import os
from collections.abc import Callable
from typing import Any

os.environ["TVM_NUM_THREADS"] = "1"

import torch
import tvm
from torch.utils.dlpack import from_dlpack
from tvm.relax.frontend.torch import from_exported_program

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED
from parityfuzz.targets.conditions import new_path, with_conditions
from parityfuzz.targets.graph_runs import NEAR_ONE, SLOW_COMPILER


def through_tvm(
    model: torch.nn.Module, inputs: Tensors, fuse: bool, loading: str, dynamic_shapes: Any = None
) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(torch.export.default_decompositions())
    stage("convert")
    module = from_exported_program(exported, run_ep_decomposition=False)
    stage("compile")
    if fuse:
        module = tvm.relax.get_pipeline("zero")(module)
    built = tvm.compile(module, target="llvm")
    if loading == "file":
        stage("load")
        built.export_library(path := new_path("model.so"))
        del exported, module, built
        built = tvm.runtime.load_module(path)
    main = tvm.relax.VirtualMachine(built, tvm.cpu())["main"]

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        copies = (x.clone(memory_format=torch.contiguous_format) for x in tensors)
        return [from_dlpack(y) for y in main(*map(tvm.runtime.from_dlpack, copies))]

    return run


class Tvm(Compiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE),
        options={"fuse": (False, True)},
        weights=SLOW_COMPILER,
        stretch=16,
        candidates=24,
        features=(DYNAMIC,),
        instrument=("tvm.relax.frontend.torch", "tvm.relax.transform.legalize_ops"),
    )
    # Its default pipeline makes no parallel loop, and it refuses all but contiguous inputs.
    traits = with_conditions(traits, loading=0.2)
    refusals = (NOT_SUPPORTED,)
    projects = ("tvm", "tvm")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_tvm
