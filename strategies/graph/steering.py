"""Turns a graph away from what the target refuses, and from the triggers of known causes."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch

from parityfuzz.cases.graph import Argument, Leaf, Node
from parityfuzz.ops.facts import completes, name_facts, node_facts
from parityfuzz.ops.table import computed_by, groups_of
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.features import node_features
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.value import Value

# The share of graphs that ignore the known triggers, so that an entry whose trigger is too wide
# does not hide another bug for ever.
_UNSTEERED = 0.03


class Steering:
    """One graph's vetoes."""

    def __init__(self, draw: Draw, knobs: Knobs, steered: Counter[tuple[str, ...]]) -> None:
        self.draw, self._knobs, self._steered = draw, knobs, steered
        self.yields = False  # set while nothing else can be added
        self.leaves: dict[str, Leaf] = {}
        avoid = knobs.plan.avoid
        self._triggers = avoid if avoid and not draw.chance(_UNSTEERED) else ()
        self._earlier: set[str] = set()

    def shuns(self, name: str, op: str, args: Mapping[str, Argument]) -> bool:
        if self._knobs.closed and name not in self._knobs.recipes:
            return True
        if self._knobs.only and op not in self._knobs.only and not self.yields:
            return True
        shares = self._knobs.shunned.get(name)
        if not shares or self.yields:
            return False
        share = min(shares.get(feature, 1.0) for feature in node_features(name, op, args))
        return not self.draw.chance(share)

    def completes_trigger(self, node: Node, operands: Sequence[Value]) -> bool:
        if not self._triggers or self.yields:
            return False
        name = computed_by(node)
        kinds = {f"op: {kind}" for kind in (name, *groups_of(name))}
        suspects = [t for t, ops in self._knobs.trigger_ops if not ops or not kinds.isdisjoint(ops)]
        if not suspects:
            return False
        own = self._facts(node, operands)
        for trigger in suspects:
            if completes(trigger, own, self._earlier):
                self._steered[trigger] += 1
                return True
        self._earlier |= own
        return False

    def _facts(self, node: Node, operands: Sequence[Value]) -> frozenset[str]:
        producers = {value.id: value.node for value in operands if value.node}
        facts: set[str] = set()
        rounds = len(operands[0].rounds) if operands else 1
        for index in range(rounds if self._knobs.triggers_read_values else 1):
            tensors: dict[str, torch.Tensor] = {value.id: value.rounds[index] for value in operands}
            facts |= node_facts(node, tensors, producers, self.leaves)
        for value in operands:
            if value.id in self.leaves:
                facts.update(name_facts(self.leaves[value.id].name))
        if rounds > 1:
            facts.add("rounds: several")
        return frozenset(facts)
