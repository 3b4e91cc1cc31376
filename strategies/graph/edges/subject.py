"""What an edit works with."""

from collections.abc import Callable
from typing import NamedTuple

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Graph, Node
from parityfuzz.cases.plan import Edges, Plan
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import DTYPES
from parityfuzz.strategies.draw import Draw

_COMMON_DTYPES = ("int32", "int32", "int64", "int64", "bool", "bool", "float16", "float32")


class Subject(NamedTuple):
    draw: Draw
    plan: Plan
    graph: Graph
    values: aten.Values  # of the first round

    @property
    def edges(self) -> Edges:
        return self.plan.edges or Edges()

    def node(self) -> Node:
        """Mostly one of those that the plan wants."""
        nodes, odds = self.graph.nodes, self.plan.odds
        most = max(odds.recipes.values(), default=1.0)
        wants = (odds.recipes.get(n.name, most * (n.name in odds.improvised)) for n in nodes)
        return self.draw.weighted(nodes, [0.15 + (want / most) ** 0.5 for want in wants])

    def dtype(self) -> str:
        """One that the target has not ruled out."""
        dtypes = (*DTYPES, *_COMMON_DTYPES)
        return self.draw.choice([one for one in dtypes if self.plan.odds.dtypes.get(one, True)])

    def with_arguments(self, node: Node, arguments: dict[str, Argument]) -> Graph:
        nodes = (replace(n, args=arguments) if n is node else n for n in self.graph.nodes)
        return replace(self.graph, nodes=tuple(nodes))


Edit = Callable[[Subject], Graph | None]  # None where it does not apply
