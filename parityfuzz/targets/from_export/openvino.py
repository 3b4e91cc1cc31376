"""OpenVINO's converter for torch.export, and its CPU plug-in."""

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, QUANTIZED
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.ops import grids
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.table import record
from parityfuzz.targets.base import UnavailableError, UnsupportedError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Tensors, without_plumbing
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.compiling.threaded import ThreadedCompiler
from parityfuzz.targets.conditions import new_path, with_conditions
from parityfuzz.targets.graph_runs import IN_32_BITS, NEAR_ONE, SLOW_COMPILER, export_of

REFUSALS = (NOT_SUPPORTED, Refusal("(?i)No conversion rule found|Unexpected value of"))
SOURCES = ("file", "cache")
_INERT = ("Constant", "Parameter", "Result")
_GLUE = ("Broadcast", "Convert", "ConvertLike", "Reshape", "ShapeOf", "Squeeze", "Unsqueeze")


def import_openvino() -> Any:
    """The import itself would send an event, wherever the telemetry package is installed."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def require_no_telemetry() -> None:
    if import_openvino().tools.ovc.convert_impl.tm.__name__ != "openvino.tools.ovc.telemetry_stub":
        raise UnavailableError("its telemetry did not switch off: uninstall openvino-telemetry")


def require_exact_products(graph: Graph) -> None:
    """OpenVINO documents that x86 without VNNI saturates sums of two 8-bit products in 16 bits."""
    saturates = torch.cpu._is_avx2_supported() and not torch.cpu._is_vnni_supported()
    multiplies = any(record(node.name).rounding is Rounding.CONTRACTION for node in graph.nodes)
    if saturates and multiplies and grids.is_quantized(graph):
        raise UnsupportedError("this CPU saturates its products of uint8 by int8")


def on_cpu(source: Any, threads: int, loading: str) -> Any:
    stage("compile")
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    if threads > 1:  # or it takes at most one for each physical core
        config["ENABLE_HYPER_THREADING"] = True
    openvino = import_openvino()
    if loading == "cache":
        config["CACHE_DIR"] = new_path("cache")
        openvino.compile_model(source, "CPU", config)
    return openvino.compile_model(source, "CPU", config)


def through_openvino(
    model: torch.nn.Module,
    inputs: Tensors,
    reshape: bool,
    threads: int,
    loading: str,
    dynamic_shapes: Any = None,
) -> Compiled:
    stage("export")
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    stage("convert")
    converted = import_openvino().convert_model(exported)
    # The converter drops an input whose values nothing reads, so positions will not do.
    names = exported.graph_signature.user_inputs
    kept = [names.index(port.get_node().get_friendly_name()) for port in converted.inputs]
    if reshape and not dynamic_shapes:  # the converter leaves every size free
        converted.reshape({port: list(inputs[index].shape) for port, index in enumerate(kept)})
    if loading == "file":
        path = new_path("model.xml")
        import_openvino().save_model(converted, path, compress_to_fp16=False)
        del exported
        converted = path
    compiled = on_cpu(converted, threads, loading)
    return lambda *xs: compiled([xs[index] for index in kept]).to_tuple()


def headline(message: str) -> str:
    """Wrappers come first, and a summary of the failed ops may follow."""
    reason = message.partition("\nSummary:")[0].strip().splitlines()[-1]
    return re.sub(r"^While validating ONNX node '.*?': ", "", reason)


# For a very negative input, its approximation gives up to 4e-6 in place of nearly 0.
SOFTPLUS = {"softplus": 2.0**-17}
# Each becomes a FakeQuantize, which computes from the two ends of the range.
FROM_ENDS = {f"{de}quantize_per_{x}": 2.0**-22 for de in ("", "de") for x in ("tensor", "channel")}


class OpenVino(ThreadedCompiler):
    traits = Traits(
        Precision(per_op=FROM_ENDS, absolute=NEAR_ONE | SOFTPLUS, dtypes=IN_32_BITS),
        weights=SLOW_COMPILER | {"=bfloat16": 0.0},
        options={"reshape": (True, False)},
        users_options={"reshape": False},
        further_options=({"loading": "memory"}, {"reshape": True}),
        stretch=32,
        candidates=12,
        features=(DYNAMIC, QUANTIZED, DYNAMIC_QUANTIZED),
    )
    traits = with_conditions(traits, threads=0.2, loading=0.5, layout=0.05, sources=SOURCES)
    refusals = REFUSALS
    refused_dtypes = ("bfloat16",)
    threads_start_in = "compile"
    projects = ("openvino", "openvino")

    def __init__(self) -> None:
        require_no_telemetry()
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_openvino

    def run(self, case: Graph) -> Observation:
        require_exact_products(case)
        return super().run(case)

    def lowered_ops(self, case: Graph) -> list[str]:
        types = (
            op.get_type_name() for op in import_openvino().convert_model(export_of(case)).get_ops()
        )
        return without_plumbing(types, inert=_INERT, glue=_GLUE)

    def headline(self, message: str) -> str:
        return headline(message)
