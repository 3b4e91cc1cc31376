"""Whether an edited graph is still a fair test of a target."""

import warnings
from collections.abc import Sequence

import torch

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import COND, WHILE_LOOP, Graph, Node
from parityfuzz.cases.plan import ALIASING, GRADIENTS
from parityfuzz.ops import aten, loops
from parityfuzz.ops.feature_rules import feature_flaw
from parityfuzz.oracles.graph import has_undefined_behaviour
from parityfuzz.strategies.graph.features.aliasing import has_defined_overlap
from parityfuzz.strategies.graph.features.gradients import is_differentiable

Signature = list[tuple[object, tuple[int, ...]]]


@aten.without_onednn()
def output_types(graph: Graph) -> Signature | None:
    """The dtype and shape of each output. None where torch rejects the graph in some round."""
    try:
        with warnings.catch_warnings(action="ignore"):
            rounds = [_output_types(graph, index) for index in set(graph.rounds)]
    except (*aten.REJECTIONS, BadInputError):
        return None
    return rounds[0] if graph.outputs and _suits_its_feature(graph) else None


@aten.without_onednn()
def is_sound(graph: Graph, *, may_be_undefined: bool = False) -> bool:
    if output_types(graph) is None:
        return False
    with warnings.catch_warnings(action="ignore"):
        return may_be_undefined or not has_undefined_behaviour(graph)


def _suits_its_feature(graph: Graph) -> bool:
    if feature_flaw(graph):
        return False
    if GRADIENTS in graph.features:
        return is_differentiable(graph)
    return ALIASING not in graph.features or has_defined_overlap(graph)


def _output_types(graph: Graph, index: int) -> Signature:
    values = aten.leaf_tensors(graph, index)
    versions = {x.id: values[x.id]._version for x in graph.leaves if x.role == "parameter"}
    _run_every_branch(graph.nodes, values)
    if any(values[name]._version != version for name, version in versions.items()):
        raise ValueError("an exported model may not write to a parameter")
    return [(values[name].dtype, tuple(values[name].shape)) for name in graph.outputs]


def _run_every_branch(nodes: Sequence[Node], values: aten.Values) -> None:
    for node in nodes:
        if node.branches:
            operands = aten.from_argument(node.args["operands"], values)
            if node.op != COND:
                carried, scanned, fixed = loops.parts(node, operands)
                operands = [*carried, *(tensor[0] for tensor in scanned), *fixed]
            types = []
            for block in node.branches:
                inner = dict(zip(block.parameters, operands, strict=True))
                _run_every_branch(block.nodes, inner)
                results = [inner[name] for name in block.outputs]
                storages = [x.untyped_storage()._cdata for x in (*operands, *results)]
                if any(storages.count(x) > 1 for x in storages[len(operands) :]):
                    raise ValueError("a branch may not return an alias")
                types.append(_types(results))
            if node.op == COND and types[0] != types[1]:
                raise ValueError("the branches must return alike tensors")
            if node.op != COND and types[-1][: len(carried)] != _types(carried):
                raise ValueError("a loop must hand on tensors like those that it was given")
            if node.op == WHILE_LOOP and types[0] != _types([torch.tensor(True)]):
                raise ValueError("a loop's test must give one boolean")
        aten.run_nodes([node], values)


def _types(tensors: Sequence[torch.Tensor]) -> list[object]:
    return [(x.dtype, x.shape, x.stride()) for x in tensors]
