"""Where a target's ONNX model comes from: our writer, or one of torch's two exporters."""

import contextlib
import io
from typing import Any

import onnx
import torch

from parityfuzz.cases.graph import Graph, Node
from parityfuzz.emit.onnx import NoRuleError, to_text, weights_of
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.compiling.tracing import require_traceable

TORCHSCRIPT = "torchscript"  # the option that chooses that exporter
TORCHSCRIPT_OPSETS = range(11, 21)
# It gets every op. A trace holds one path through a branch, and ONNX has no writes.
TORCHSCRIPT_WEIGHTS = {"!*": 1.0} | dict.fromkeys(
    ("+cond", "+writes", "+bfloat16", "+complex64", "+uncommon"), 0.0
)
TORCHSCRIPT_REFUSALS = (
    Refusal(kinds=("UnsupportedOperatorError", "OnnxExporterError", "SymbolicValueError")),
    Refusal(NOT_SUPPORTED.words, first_line_only=True),
)

# A model, and its name for each of the module's inputs. That is empty for one that it lacks.
Produced = tuple[onnx.ModelProto, list[str]]


_latest: list[tuple[Graph, str]] = []


def text_of(graph: Graph) -> str:
    """Empty for want of a rule."""
    if not _latest or _latest[0][0] is not graph:
        text = ""
        with contextlib.suppress(NoRuleError), aten.without_onednn():
            text = to_text(graph)
        _latest[:] = [(graph, text)]
    return _latest[0][1]


def written(graph: Graph) -> Produced:
    if not (text := text_of(graph)):
        raise UnsupportedError("parityfuzz has no rule to write this graph as ONNX")
    proto = onnx.parser.parse_model(text)
    for name, leaf in weights_of(graph).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(leaf.value.numpy(), name))
    return proto, [port.name for port in proto.graph.input]


def exported(model: torch.nn.Module, inputs: Any, dynamic_shapes: Any) -> Produced:
    stage("export")
    program = torch.onnx.export(model, inputs, dynamic_shapes=dynamic_shapes, verbose=False)
    assert program is not None
    proto = program.model_proto
    return proto, [port.name for port in proto.graph.input]


def traced(model: torch.nn.Module, inputs: Any, dynamic_shapes: Any, opset: int) -> Produced:
    stage("convert")
    file, names = io.BytesIO(), [f"x{index}" for index in range(len(inputs))]
    free = {
        name: {axis: dim.__name__ for axis, dim in dims.items()}
        for name, dims in zip(names, dynamic_shapes or (), strict=False)
        if dims
    }
    settings: Any = {"opset_version": opset, "input_names": names, "dynamic_axes": free}
    torch.onnx.export(model, inputs, file, dynamo=False, **settings)  # type: ignore[arg-type]
    proto = onnx.load_from_string(file.getvalue())
    kept = {port.name for port in proto.graph.input}
    return proto, [name if name in kept else "" for name in names]


def require_a_faithful_trace(graph: Graph) -> None:
    """Refuse what a trace cannot hold, or what torch documents that this exporter gets wrong."""
    require_traceable(graph)
    # It knows an op by its name alone, and so only the overload that torch's functions call.
    if any(map(_is_never_traced, graph.nodes)):
        raise UnsupportedError("torch's Python functions never make this call in a trace")
    if any(any(node.sizes()) for node in graph.nodes):
        raise UnsupportedError("a trace of ATen calls fixes the sizes among their arguments")
    if any(map(aten.writes, graph.nodes)):
        raise UnsupportedError("the TorchScript exporter does not follow writes through views")
    if not {leaf.id for leaf in graph.inputs}.isdisjoint(graph.outputs):
        raise UnsupportedError("the TorchScript exporter renames an input that is also an output")


def _is_never_traced(node: Node) -> bool:
    """`interpolate` calls the overloads that are named vec."""
    has_vec = f"{node.name}.vec" in aten.overloads(node.name)
    return node.name.startswith("_") or (has_vec and not node.op.endswith(".vec"))
