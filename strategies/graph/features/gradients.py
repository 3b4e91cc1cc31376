"""Graphs that are differentiated."""

from collections import Counter

import torch

from parityfuzz.cases.graph import Graph, Node
from parityfuzz.cases.plan import GRADIENTS, Odds
from parityfuzz.ops import aten
from parityfuzz.ops.calls import gradients_of
from parityfuzz.ops.dtypes import DTYPES
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.table import computed_by, record
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.tape import UnfitError

_WITHOUT = ("exact", "writes", "cond", "non_finite", "empty", "long", *DTYPES[1:])


class GradientBuilder(Builder):
    odds = Odds(flavours=dict.fromkeys(_WITHOUT, 0.0) | {"rare_values": 0.15}, usual_ops=6)

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.round_count = min(self.round_count, 2)

    def _finished(self) -> Graph:
        graph = super()._finished()
        if not is_differentiable(graph):
            raise UnfitError
        return graph


def is_differentiable(graph: Graph) -> bool:
    """Whether torch has every derivative, and some output depends on a learnt leaf."""
    if any(node.branches or aten.writes(node) for node in graph.nodes):
        return False
    return all(_has_gradients(graph, index) for index in set(graph.rounds))


def _has_gradients(graph: Graph, index: int) -> bool:
    """In one round, since a derivative may exist only for some shapes."""
    values = aten.leaf_tensors(graph, index)
    try:
        with torch.enable_grad():
            leaves = [values[leaf.id].requires_grad_() for leaf in graph.learnt]
            aten.run_nodes(graph.nodes, values)
            if any(_pools_only_padding(node, values) for node in graph.nodes):
                return False
            outputs = [values[name] for name in graph.outputs]
            gradients_of(outputs, leaves)
    except aten.REJECTIONS:
        return False
    is_real = not any(tensor.is_complex() for tensor in values.values())
    return is_real and any(output.requires_grad for output in outputs)


def _pools_only_padding(node: Node, values: aten.Values) -> bool:
    """The index of such a window lies outside the operand, and torch's derivative writes there."""
    is_pool = record(computed_by(node)).rounding is Rounding.MAX_POOL
    return is_pool and bool(values[node.results[0]].isneginf().any())


BUILDERS[GRADIENTS] = GradientBuilder
