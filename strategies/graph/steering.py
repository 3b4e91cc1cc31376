"""Turns a graph away from what the target refuses, and from the triggers of known causes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from parityfuzz.cases.graph import Argument, Leaf, Node
from parityfuzz.ops.facts import FEATURE_FACT, SEVERAL_OPS, node_facts
from parityfuzz.ops.situations import as_producer
from parityfuzz.ops.table import computed_by
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.marks import node_marks
from parityfuzz.strategies.graph.value import Value

# Of the graph as a whole, which is not there yet. A trigger with any other such fact cannot steer.
_TAKEN_AS_TRUE = frozenset({SEVERAL_OPS})


class Steering:
    """One graph's vetoes."""

    def __init__(self, draw: Draw, knobs: Knobs, steered: Counter[tuple[str, ...]]) -> None:
        self.draw, self._knobs, self._steered = draw, knobs, steered
        self.yields = False  # set while nothing else can be added
        self.ignores_triggers = False  # set for the last try at a step
        self.leaves: dict[str, Leaf] = {}
        self._operands: dict[tuple[str, ...], Sequence[Value]] = {}  # of each node, by its results
        self._facts: dict[tuple[str, ...], frozenset[str]] = {}

    def shuns(self, name: str, op: str, args: Mapping[str, Argument]) -> bool:
        if self._knobs.closed and name not in self._knobs.recipes:
            return True
        if self._knobs.only and op not in self._knobs.only and not self.yields:
            return True
        shares = self._knobs.shunned.get(name)
        if not shares or self.yields:
            return False
        share = min(shares.get(mark, 1.0) for mark in node_marks(name, op, args))
        return not self.draw.chance(share)

    def vetoes(self, node: Node, operands: Sequence[Value]) -> bool:
        """Whether the node has a known trigger, and is not one of those let through."""
        if not self._knobs.plan.avoid:
            return False
        self._operands[node.results] = operands
        if self.yields or self.ignores_triggers:
            return False
        for trigger, steps in self._knobs.triggers_of(computed_by(node)):
            if self._situation(node, steps) >= frozenset(trigger) - _TAKEN_AS_TRUE:
                if self.draw.chance(self._knobs.plan.let_through):
                    return False
                self._steered[trigger] += 1
                return True
        return False

    def _situation(self, node: Node, steps: int) -> frozenset[str]:
        if node.results not in self._facts:
            self._facts[node.results] = self._own_facts(node)
        producers = (value.node for value in self._operands[node.results] if value.node and steps)
        upstream = (as_producer(self._situation(producer, steps - 1)) for producer in producers)
        return self._facts[node.results].union(*upstream)

    def _own_facts(self, node: Node) -> frozenset[str]:
        operands = self._operands[node.results]
        rounds = len(operands[0].rounds) if operands else 1
        facts = {"rounds: several"} if rounds > 1 else set()
        facts.update(FEATURE_FACT + feature for feature in self._knobs.plan.features)
        for index in range(rounds if self._knobs.triggers_read_values else 1):
            tensors = {value.id: value.rounds[index] for value in operands}
            facts |= node_facts(node, tensors, {}, self.leaves)
        return frozenset(facts)
