"""OpenVINO's ONNX reader, and its CPU plug-in."""

from collections.abc import Sequence

import onnx

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.targets.base import stage
from parityfuzz.targets.conditions import new_path, with_conditions
from parityfuzz.targets.from_export import openvino
from parityfuzz.targets.from_export.openvino import import_openvino, on_cpu
from parityfuzz.targets.from_onnx.base import ONNX_TRAITS, Loaded, OnnxTarget, Step, reading_files
from parityfuzz.targets.graph_runs import IN_32_BITS


def on_openvino(proto: onnx.ModelProto, threads: int, loading: str) -> Loaded:
    stage("convert")
    if loading == "file":
        onnx.save(proto, source := new_path("model.onnx"))
    else:
        source = proto.SerializeToString()
    compiled = on_cpu(import_openvino().Core().read_model(source), threads, loading)
    names = {name for port in compiled.inputs for name in port.names}
    return lambda feeds: compiled({name: feeds[name] for name in names & {*feeds}}).to_tuple()


class OpenVinoOnnx(OnnxTarget):
    _ABSOLUTE = ONNX_TRAITS.precision.absolute | openvino.SOFTPLUS
    traits = replace(
        ONNX_TRAITS,
        precision=replace(
            ONNX_TRAITS.precision, per_op=openvino.FROM_ENDS, absolute=_ABSOLUTE, dtypes=IN_32_BITS
        ),
    )
    traits = with_conditions(
        reading_files(traits), threads=0.1, loading=0.3, layout=0.05, sources=openvino.SOURCES
    )
    refusals = openvino.REFUSALS
    projects = ("", "openvino")

    def __init__(self) -> None:
        super().__init__()
        openvino.require_no_telemetry()

    def run(self, case: Graph) -> tuple[Round, ...]:
        openvino.require_exact_products(case)
        return super().run(case)

    def steps(self, case: Graph) -> Sequence[Step]:
        return [*self.storing(case), on_openvino]

    def headline(self, message: str) -> str:
        return openvino.headline(message)
