"""torch.onnx.export, the ONNX Script optimizer, and ONNX Runtime's CPU provider."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnxruntime
import torch
from torch.export import ExportedProgram
from torch.onnx._internal.exporter import _decomp, _fx_passes, _registration

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiler import Compiled, Compiler, Tensors, first_line


def through_onnx(model: torch.nn.Module, inputs: Tensors, optimize: bool, level: str) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs)
    stage("convert")
    program = torch.onnx.export(exported, optimize=optimize, verbose=False)
    stage("load")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    program.initialize_inference_session(
        lambda data: onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    )
    return lambda *tensors: program(*(x.contiguous() for x in tensors))


_LEVELS = ("ORT_ENABLE_ALL", "ORT_ENABLE_BASIC", "ORT_DISABLE_ALL")
_registry = functools.cache(_registration.ONNXRegistry.from_torchlib)


class OnnxRuntime(Compiler):
    traits = Traits(
        options={"optimize": (True, False), "level": _LEVELS},
        stretch=64,
        instrument=("torch.onnx._internal.exporter", "onnxscript"),
    )
    imports = (
        "import os",
        "",
        'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
        "import onnxruntime",
        "import torch",
    )

    def __init__(self) -> None:
        implemented = set(_decomp.get_onnx_implemented_overloads(_registry()))
        self._table = _decomp.create_onnx_friendly_decomposition_table(implemented)
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_onnx

    def refusal(self, error: BaseException) -> str:
        refused = type(error).__name__ in ("DispatchError", "NotImplemented", "NotImplementedError")
        return first_line(error) if refused else ""

    @contextlib.contextmanager
    def shortcuts(self) -> Iterator[None]:
        with (
            super().shortcuts(),
            mock.patch.object(_registration.ONNXRegistry, "from_torchlib", staticmethod(_registry)),
            mock.patch.object(_fx_passes, "decompose_with_registry", self._decompose),
        ):
            yield

    def _decompose(self, program: ExportedProgram, _: object) -> ExportedProgram:
        return program.run_decompositions(self._table)
