"""A witness is one small failing case, with what experiments on it have shown of its cause."""

from collections.abc import Iterable
from typing import Any

import msgspec

from parityfuzz.cases.base import Record
from parityfuzz.cases.graph import Node
from parityfuzz.cases.verdict import Failure
from parityfuzz.ops.table import record
from parityfuzz.store.codec import read_floats

_OPS_IN_A_TRIGGER = 4


class Witness(Record, frozen=True, kw_only=True):
    failure: Failure
    ops: tuple[str, ...]
    trigger: tuple[str, ...]  # the facts that the failure needs
    cures: tuple[str, ...] = ()  # those of the trigger without which the case passes
    manners: tuple[str, ...] = ()  # how it is wrong
    sets_apart: tuple[str, ...] = ()  # facts without which it is wrong in another way
    lowered_to: tuple[str, ...] = ()  # the target's own ops
    guilty_pass: str = ""  # the target's pass without which the case passes
    facts: tuple[str, ...]  # of the place that fails
    stored_case: dict[str, Any] = msgspec.field(name="case")

    def holds_in(self, situations: Iterable[frozenset[str]]) -> bool:
        return any(facts.issuperset(self.trigger) for facts in situations)

    @property
    def is_long(self) -> bool:
        """A trigger describes only the end of a long pattern, and two patterns can end alike."""
        return len(self.ops) > _OPS_IN_A_TRIGGER

    def is_mirrored_in(self, stored_case: dict[str, Any]) -> bool:
        """Whether that case has `b - a`, say, where this long pattern has `a - b`."""
        if not self.is_long:
            return False
        ours = _operand_orders(self.stored_case)
        swapped = {(name, *reversed(sources)) for name, *sources in ours} - ours
        return not swapped.isdisjoint(_operand_orders(stored_case))


def _operand_orders(stored_case: dict[str, Any]) -> set[tuple[str, ...]]:
    """Each op that does not commute, followed by the ops that made its operands."""
    nodes = msgspec.convert(read_floats(stored_case.get("nodes", [])), list[Node])
    makers = {result: node.name for node in nodes for result in node.results}
    return {
        (node.name, *(makers.get(operand, "") for operand in node.operands()))
        for node in nodes
        if not record(node.name).commutes
    }
