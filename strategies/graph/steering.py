"""Turns a graph away from what the target refuses, and from the triggers of known causes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from parityfuzz.cases.graph import Argument, Leaf, Node
from parityfuzz.ops import facts
from parityfuzz.ops.table import computed_by
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.marks import node_marks
from parityfuzz.strategies.graph.triggers import Source
from parityfuzz.strategies.graph.value import Value


class Steering:
    """One graph's vetoes."""

    def __init__(self, draw: Draw, knobs: Knobs, steered: Counter[tuple[str, ...]]) -> None:
        self.draw, self._knobs, self._steered = draw, knobs, steered
        self.yields = False  # set while nothing else can be added
        self.ignores_triggers = False  # set for the last try at a step
        self.leaves: dict[str, Leaf] = {}
        self._operands: dict[tuple[str, ...], Sequence[Value]] = {}  # of each node, by its results
        self._facts: dict[tuple[tuple[str, ...], Source], frozenset[str]] = {}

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
        for trigger, clauses in self._knobs.triggers.of(computed_by(node)):
            for source, steps, fact in clauses:
                if not self._holds(node, source, steps, fact):
                    break
            else:
                if self.draw.chance(self._knobs.plan.let_through):
                    return False
                self._steered[trigger] += 1
                return True
        return False

    def _holds(self, node: Node, source: Source, steps: int, fact: str) -> bool:
        """Facts are worked out only when asked for: most triggers fail on a cheap one."""
        if steps:
            producers = (value.node for value in self._operands[node.results] if value.node)
            return any(self._holds(producer, source, steps - 1, fact) for producer in producers)
        if (key := (node.results, source)) not in self._facts:
            self._facts[key] = frozenset(self._facts_from(source, node))
        return fact in self._facts[key]

    def _facts_from(self, source: Source, node: Node) -> Iterator[str]:
        operands = self._operands[node.results]
        rounds = len(operands[0].rounds) if operands else 1
        if source is Source.GRAPH:
            yield from ["rounds: several"] * (rounds > 1)
            yield from (facts.FEATURE_FACT + feature for feature in self._knobs.plan.features)
        elif source is Source.OP:
            yield from facts.op_facts(node)
        elif source is Source.VALUES:
            for tensor in {tensor for value in operands for tensor in value.rounds}:
                yield from facts.value_facts(tensor)
        else:  # only a feature lets the rounds differ in more than their values
            for index in range(rounds if self._knobs.plan.features else 1):
                tensors = {value.id: value.rounds[index] for value in operands}
                if source is Source.ATTRIBUTES:
                    yield from facts.attribute_facts(node, tensors)
                else:
                    yield from facts.form_facts(node, tensors, self.leaves)
