"""The options that say one model in other ways, which every target that reads ONNX has.

Our writer takes those of its `Dialect`. Each other one is a step that repro.py quotes, and that
also serves a model from the TorchScript exporter.
"""

import onnx
from onnx import helper, numpy_helper

from parityfuzz.cases.base import Option
from parityfuzz.emit.onnx import LATEST_OPSET
from parityfuzz.targets.conditions import new_path
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT, TORCHSCRIPT_OPSETS

# Only some targets have these. A runtime may refuse a free axis for a model of one size.
EXTERNAL_DATA, FREE_BATCH = "external_data", "free_batch"
SPELLINGS: dict[str, tuple[Option, ...]] = {
    TORCHSCRIPT: (False, True),
    "opset": (LATEST_OPSET, *TORCHSCRIPT_OPSETS),
    "terse": (False, True),
    "auto_pad": (False, True),
    "sizes": ("fixed", "zeros", "operand", "input"),
    "transposes": ("nodes", "folded"),
    "constants": ("nodes", "initializers", "weights as nodes"),
    "value_info": (False, True),
    "free_axes": ("named", "unnamed", "-1"),
}
SPELLING_SHARES = {TORCHSCRIPT: 0.1, "opset": 0.4, "auto_pad": 0.3, "sizes": 0.3} | {
    "transposes": 0.2,
    "constants": 0.4,
    "value_info": 0.2,
}


def with_named_nodes(proto: onnx.ModelProto) -> onnx.ModelProto:
    for node in proto.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    return proto


def with_initializers(proto: onnx.ModelProto) -> onnx.ModelProto:
    """In place of its Constant nodes."""
    for node in [n for n in proto.graph.node if n.op_type == "Constant"]:
        node.attribute[0].t.name = node.output[0]
        proto.graph.initializer.append(node.attribute[0].t)
        proto.graph.node.remove(node)
    return proto


def with_transposes_folded(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Into the Gemm that reads one, or else into its weight."""
    graph = proto.graph
    weights, outputs = {w.name: w for w in graph.initializer}, {y.name for y in graph.output}
    has_bodies = any(one.HasField("g") for node in graph.node for one in node.attribute)
    for node in [n for n in graph.node if n.op_type == "Transpose" and n.output[0] not in outputs]:
        (source,), (result,), order = node.input, node.output, list(node.attribute[0].ints)
        uses = [(n, at) for n in graph.node for at, x in enumerate(n.input) if x == result]
        gemms = [n for n, at in uses if n.op_type == "Gemm" and at < 2]
        is_free = not any(a.name.startswith("trans") for n in gemms for a in n.attribute)
        if order == [1, 0] and len(gemms) == len(uses) and is_free and not has_bodies:
            for gemm, at in uses:
                gemm.input[at] = source
                gemm.attribute.append(helper.make_attribute("trans" + "AB"[at], 1))
            graph.node.remove(node)
        elif source in weights:
            moved = numpy_helper.to_array(weights[source]).transpose(order)
            graph.initializer.append(numpy_helper.from_array(moved, result))
            graph.node.remove(node)
    return proto


def with_weights_as_nodes(proto: onnx.ModelProto) -> onnx.ModelProto:
    """In place of its initializers, as Paddle writes them."""
    for weight in proto.graph.initializer:
        proto.graph.node.insert(0, helper.make_node("Constant", [], [weight.name], value=weight))
    del proto.graph.initializer[:]
    return proto


def with_a_free_batch(proto: onnx.ModelProto) -> onnx.ModelProto:
    """And a free sequence, though neither changes. Some passes are left to such models."""
    for port in proto.graph.input:
        dims = port.type.tensor_type.shape.dim
        for dim in dims[:2] if dims[1:] else ():
            if dim.dim_value > 1:
                dim.dim_param = f"of_{dim.dim_value}"
    return proto


def with_value_info(proto: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.shape_inference.infer_shapes(proto)


def with_free_axes(proto: onnx.ModelProto, free_axes: str) -> onnx.ModelProto:
    """Without their names. Paddle gives each the length -1."""
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.Clear()
                if free_axes == "-1":
                    dim.dim_value = -1
    return proto


def without_negative_axes(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A runtime reads -1 as a free axis, but ONNX's checker takes it for a length."""
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value == -1:
                dim.Clear()
    return proto


def with_external_data(proto: onnx.ModelProto) -> onnx.ModelProto:
    """`onnx.save` then puts its weights into a file beside it. Shapes stay, as small tensors do."""
    for weight in proto.graph.initializer:
        if weight.raw_data and weight.data_type != onnx.TensorProto.INT64:
            onnx.external_data_helper.set_external_data(weight, "weights.bin")
    return proto


def saved(proto: onnx.ModelProto) -> str:
    onnx.save(proto, path := new_path("model.onnx"))
    return path
