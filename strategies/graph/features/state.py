"""Graphs with buffers that they read and write across calls.

They are drawn as graphs that write to their inputs, and those inputs then become buffers.
"""

from collections import Counter

from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Layout
from parityfuzz.cases.plan import STATE, Odds
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.tape import UnfitError

_CALLS = 3


class StateBuilder(Builder):
    odds = Odds(flavours={"writes": 1.0, **dict.fromkeys(("cond", "empty", "long"), 0.0)})

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.round_count = _CALLS

    def _finished(self) -> Graph:
        graph = super()._finished()
        written = aten.written_leaves(graph)
        leaves = tuple(
            replace(leaf, role="buffer", reruns=(), layout=Layout()) if leaf.id in written else leaf
            for leaf in graph.leaves
        )
        graph = replace(graph, leaves=leaves)
        # Where the last write is no output, only a later call or the buffer itself can show it.
        kept = [name for name in graph.outputs if not self._is_state(name, written)]
        if kept and self.draw.chance(0.8):
            graph = replace(graph, outputs=tuple(kept))
        try:
            aten.run_eagerly(graph, graph.rounds[-1])
        except aten.REJECTIONS as error:  # what an earlier call left is no index, say
            raise UnfitError from error
        if not written or not graph.inputs:
            raise UnfitError
        return graph

    def _is_state(self, name: str, written: set[str]) -> bool:
        storage = next(value.storage for value in self.results if value.id == name)
        return storage is not None and storage.views[0].id in written


BUILDERS[STATE] = StateBuilder
