"""torch.onnx.export, the ONNX Script optimizer, and ONNX Runtime's CPU provider."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnxruntime
import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Traits
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiler import Compiled, Compiler, Tensors, first_line
from parityfuzz.targets.onnx_shortcuts import quick_onnx_export


def through_onnx(model: torch.nn.Module, inputs: Tensors, optimize: bool, level: str) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs)
    stage("convert")
    program = torch.onnx.export(exported, optimize=optimize, verbose=False)
    assert program is not None
    stage("load")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    program.initialize_inference_session(
        lambda data: onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    )
    return lambda *tensors: program(*(x.contiguous() for x in tensors))


_LEVELS = ("ORT_ENABLE_ALL", "ORT_ENABLE_BASIC", "ORT_DISABLE_ALL")
_REFUSAL_TYPES = ("DispatchError", "NotImplemented", "NotImplementedError")
_REFUSAL_WORDS = re.compile(
    r"not (yet )?(supported|implemented)|unsupported|only .* supported", re.I
)


class OnnxRuntime(Compiler):
    traits = Traits(
        options={"optimize": (True, False), "level": _LEVELS},
        stretch=64,
        instrument=("torch.onnx._internal.exporter", "onnxscript"),
    )

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_onnx

    def preamble(self, case: Graph) -> list[str]:
        return [
            "import os",
            "",
            'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
            "import onnxruntime",
            "import torch",
        ]

    def refusal(self, error: BaseException) -> str:
        reason = first_line(error)
        refused = type(error).__name__ in _REFUSAL_TYPES or _REFUSAL_WORDS.search(reason)
        return reason if refused else ""

    @contextlib.contextmanager
    def shortcuts(self) -> Iterator[None]:
        with super().shortcuts(), quick_onnx_export():
            yield
