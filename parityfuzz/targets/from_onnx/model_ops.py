"""The ops of an ONNX model that do its work."""

from collections.abc import Iterable, Iterator

import onnx

from parityfuzz.targets.compiling.compiler import without_plumbing

_INERT = ("Constant", "Identity", "Shape", "Size")
_GLUE = ("Cast", "CastLike", "ConstantOfShape", "Expand", "Reshape", "Squeeze", "Unsqueeze")


def ops_of(model: onnx.ModelProto) -> list[str]:
    nodes = [*model.graph.node, *(node for f in model.functions for node in f.node)]
    inert = (*_INERT, *(function.name for function in model.functions))
    ops = [node.op_type for node in list(_on_data(nodes)) or nodes]
    return without_plumbing(ops, inert=inert, glue=_GLUE)


def _on_data(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Without those that only work out a constant, such as the shape for a Reshape."""
    constants = {""}
    for node in nodes:
        if node.op_type in ("Shape", "Size") or constants.issuperset(node.input):
            constants.update(node.output)
        else:
            yield node
        for attribute in node.attribute:
            yield from _on_data(attribute.g.node)
