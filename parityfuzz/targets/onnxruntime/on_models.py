"""The cases that pass by torch's default exporter: we write them, or the TorchScript one does."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnxscript

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Traits
from parityfuzz.ops import grids
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.refusals import Refusal, refusals_told
from parityfuzz.targets.conditions import new_path
from parityfuzz.targets.from_onnx.base import Loaded, OnnxTarget, Step
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT_REFUSALS
from parityfuzz.targets.onnxruntime.session import new_session


def rewritten(proto: onnx.ModelProto) -> onnx.ModelProto:
    stage("load")
    return onnxscript.optimizer.optimize(proto)


def in_session(
    proto: onnx.ModelProto, level: str, threads: int, loading: str, quantized: bool
) -> Loaded:
    stage("load")
    if loading == "file":
        onnx.save(proto, source := new_path("model.onnx"))
    else:
        source = proto.SerializeToString()
    session = new_session(source, level, quantized, threads, loading)
    return lambda feeds: session.run(None, feeds)


class OnModels(OnnxTarget):
    def __init__(self, traits: Traits, refusals: tuple[Refusal, ...]) -> None:
        super().__init__()
        self.traits, self.refusals = traits, refusals

    def steps(self, case: Graph) -> Sequence[Step]:
        rewriting: list[Step] = [rewritten] if self.option(case, "rewrite") else []
        return [*rewriting, *self.storing(case), in_session]

    def argument(self, case: Graph, name: str) -> Any:
        if name == "quantized":  # a user's module comes with its inputs alone
            return not case.outputs or grids.is_quantized(case)
        return super().argument(case, name)

    @contextlib.contextmanager
    def around_the_exporter(self, graph: Graph) -> Iterator[None]:
        """On this target, the exporter is under test too."""
        with refusals_told(graph, TORCHSCRIPT_REFUSALS):
            yield
