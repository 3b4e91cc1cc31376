"""LiteRT's converter for torch, and its interpreter."""

from collections.abc import Callable
from typing import Any

import litert_torch
import torch
from ai_edge_litert.interpreter import Interpreter

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, QUANTIZED
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.export_shortcuts import ONE_SCAN
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.conditions import new_path, with_conditions
from parityfuzz.targets.graph_runs import IN_32_BITS, NEAR_ONE, SLOW_COMPILER

NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}


def through_litert(
    model: torch.nn.Module,
    inputs: Tensors,
    enable_x64: bool,
    threads: int,
    loading: str,
    dynamic_shapes: Any = None,
) -> Compiled:
    stage("convert")
    converted = litert_torch.convert(
        model, inputs, enable_x64=enable_x64, dynamic_shapes=dynamic_shapes
    )
    if loading == "file":
        converted.export(path := new_path("model.tflite"))
        converted = litert_torch.load(path)
    if threads > 1:  # otherwise as its own builder does
        source = (
            {"model_path": path}
            if loading == "file"
            else {"model_content": converted.model_content()}
        )
        converted.set_interpreter_builder(
            lambda: Interpreter(
                **source, num_threads=threads, experimental_default_delegate_latest_features=True
            )
        )
    fed_as = {} if enable_x64 else NARROWED
    return lambda *xs: converted(*(x.to(fed_as.get(x.dtype, x.dtype)).numpy() for x in xs))


class LiteRT(Compiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE, clamps_constants=True),  # see its inline_consts.py
        options={"enable_x64": (False, True)},
        option_share={"enable_x64": 0.2},
        option_precision={"enable_x64=False": Precision(dtypes=IN_32_BITS)},
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        stretch=16,
        candidates=24,
        features=(DYNAMIC, QUANTIZED, DYNAMIC_QUANTIZED),
        instrument=("litert_torch",),
    )
    traits = with_conditions(traits, threads=0.2, loading=0.5, layout=0.05)
    refusals = (
        NOT_SUPPORTED,
        Refusal(r"(?i)Lowering not found|failed to legalize operation|Didn't find op for"),
    )
    refused_dtypes = ("bfloat16",)
    offered_shortcuts = (ONE_SCAN,)
    projects = ("litert-torch", "ai-edge-litert")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_litert
