"""LiteRT's converter for torch, and its interpreter."""

from collections.abc import Callable

import litert_torch
import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.export_shortcuts import DECOMPOSITIONS
from parityfuzz.targets.graph_runs import NEAR_ONE, SLOW_COMPILER


def through_litert(model: torch.nn.Module, inputs: Tensors) -> Compiled:
    stage("convert")
    converted = litert_torch.convert(model, inputs, enable_x64=True)
    return lambda *xs: converted(*(x.numpy().copy() for x in xs))


class LiteRT(Compiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE),
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        stretch=16,
        instrument=("litert_torch",),
    )
    refusal_words = r"(?i)Lowering not found|NotImplemented|unsupported|not (yet )?support"
    refusal_words += r"|only .* supported|failed to legalize operation|Didn't find op for"
    refused_dtypes = ("bfloat16",)
    offered_shortcuts = DECOMPOSITIONS
    projects = ("litert-torch", "ai-edge-litert")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_litert
