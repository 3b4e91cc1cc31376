"""Nodes that no piece may separate.

In a quantized model, all between a dequantize and the next quantize stands for one integer kernel.
A part of that is a program that the user does not ship, and that a target need not get right.
"""

from parityfuzz.cases.graph import Graph
from parityfuzz.checks.hunt.search import Positions
from parityfuzz.checks.model import opaque
from parityfuzz.ops import aten


class Units:
    def __init__(self, model: Graph) -> None:
        self._of: dict[int, set[int]] = {}
        open_values: dict[str, int] = {}  # dequantized, by the node that made each
        for position, node in enumerate(model.nodes):
            name = opaque.name_of(node).removeprefix(f"{aten.QUANTIZED}.")
            makers = [open_values[value] for value in node.operands() if value in open_values]
            if makers or name.startswith("dequantize_"):
                unit = {position}.union(*(self._of[maker] for maker in makers))
                self._of.update(dict.fromkeys(unit, unit))
                if not name.startswith("quantize_"):
                    open_values.update(dict.fromkeys(node.results, position))

    def whole(self, positions: Positions) -> Positions:
        return tuple(sorted(set(positions).union(*(self._of.get(p, ()) for p in positions))))
