"""A witness is one small failing case, with what experiments on it have shown of its cause."""

from collections.abc import Iterable
from typing import Any

import msgspec

from parityfuzz.cases.base import Record
from parityfuzz.cases.verdict import Failure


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
