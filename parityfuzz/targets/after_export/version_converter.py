"""ONNX's converter from one opset to another."""

from collections.abc import Sequence

import onnx
import onnx.version_converter

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.emit.onnx import LATEST_OPSET
from parityfuzz.targets.after_export.onnx_tool import TOOL_TRAITS, OnnxTool
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.from_onnx.base import Step
from parityfuzz.targets.from_onnx.kernels import NO_KERNEL
from parityfuzz.targets.from_onnx.optimizer import OPTIMIZER_TRAITS, checked_and_loaded

# The ops whose ONNX has changed its form between opsets. Others only get a new number.
_RESPELLED = "amax amin clamp log_softmax mean pad prod slice softmax split sum topk unsqueeze"


def converted(proto: onnx.ModelProto, target_version: int) -> onnx.ModelProto:
    stage("convert")
    return onnx.version_converter.convert_version(proto, target_version)


class OnnxVersionConverter(OnnxTool):
    traits = replace(
        TOOL_TRAITS,
        options={
            **TOOL_TRAITS.options,
            "opset": (LATEST_OPSET, 9, 10, 11, 12, 13, 17),
            "free_axes": ("named", "unnamed"),  # to ONNX itself, -1 is a length
            "target_version": (23, 9, 10, 11, 12, 13, 15, 17, 18, 19, 21),
        },
        controls=OPTIMIZER_TRAITS.controls,
        option_share=TOOL_TRAITS.option_share | {"opset": 0.8, "target_version": 0.7},
        weights=TOOL_TRAITS.weights | dict.fromkeys(_RESPELLED.split(), 12.0) | {"=usual_ops": 6.0},
    )
    # It refuses by an assertion that has a message. Those of its graph library are no refusals.
    refusals = (NO_KERNEL, Refusal(r"Assertion `.*` failed: ", unless=r"/ir\.h:"))
    projects = ("onnx", "")

    def tool(self, case: Graph) -> Sequence[Step]:
        return [converted]

    def runtime(self, case: Graph) -> Sequence[Step]:
        return checked_and_loaded(case)

    def run(self, case: Graph) -> tuple[Round, ...]:
        """The caller chose the opset, so a kernel that ONNX Runtime lacks there is a refusal."""
        return self.observe(case)
