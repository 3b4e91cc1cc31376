"""What the targets that turn one ONNX model into another share."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnx
import onnxruntime

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Control
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.from_onnx.base import ONNX_TRAITS, Loaded, OnnxTarget, Step
from parityfuzz.targets.from_onnx.kernels import NO_KERNEL, run_with_optimizers
from parityfuzz.targets.from_onnx.reference import evaluated
from parityfuzz.targets.from_onnx.spelling import FREE_BATCH, without_negative_axes
from parityfuzz.targets.graph_runs import RIGHT_BEFORE, UNOPTIMIZED

_ON_REFERENCE = "on the reference evaluator"

OPTIMIZER_TRAITS = replace(
    ONNX_TRAITS,
    options=ONNX_TRAITS.options | {FREE_BATCH: (False, True)},
    option_share=ONNX_TRAITS.option_share | {FREE_BATCH: 0.1},
    option_sets=(*ONNX_TRAITS.option_sets, {"sizes": "input", FREE_BATCH: True}),
    controls=(
        RIGHT_BEFORE,
        Control(_ON_REFERENCE, False, "the optimized model is right, but not on onnxruntime"),
    ),
)


def checked(proto: onnx.ModelProto) -> onnx.ModelProto:
    stage("check")
    onnx.checker.check_model(proto, full_check=True)
    return proto


def on_onnxruntime(proto: onnx.ModelProto) -> Loaded:
    """With its own optimizer off. Inputs that the model no longer reads are not fed."""
    stage("load")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    data = proto.SerializeToString()
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, {x.name: feeds[x.name] for x in session.get_inputs()})


def _on_reference(proto: onnx.ModelProto) -> Loaded:
    """It takes any sizes that NumPy does, so it cannot excuse a model that no longer runs."""
    on_the_runtime = on_onnxruntime(proto)

    def run(feeds: dict[str, Any]) -> Any:
        on_the_runtime(feeds)
        return evaluated(proto, feeds)

    return run


def checked_and_loaded(case: Graph) -> list[Step]:
    reading: list[Step] = [without_negative_axes] * (case.options.get("free_axes") == "-1")
    return [*reading, checked, _on_reference if _ON_REFERENCE in case.options else on_onnxruntime]


class OnnxOptimizer(OnnxTarget):
    """ONNX Runtime runs what it returns. The two controls keep that runtime's bugs out."""

    traits = OPTIMIZER_TRAITS
    refusals: tuple[Refusal, ...] = (NO_KERNEL,)

    @abstractmethod
    def optimizer(self) -> Step:
        """From a ModelProto to another. With external data, from a path."""

    def run(self, case: Graph) -> tuple[Round, ...]:
        return run_with_optimizers(super().run, case, {UNOPTIMIZED: True})

    def steps(self, case: Graph) -> Sequence[Step]:
        optimizing = [] if UNOPTIMIZED in case.options else [*self.as_path(case), self.optimizer()]
        return [*optimizing, *checked_and_loaded(case)]
