"""The triggers of known causes, in the form in which steering tries them on a node."""

import enum
import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from parityfuzz.ops.facts import FEATURE_FACT, SEVERAL_OPS, topic
from parityfuzz.ops.situations import split
from parityfuzz.ops.table import groups_of

Trigger = tuple[str, ...]


class Source(enum.IntEnum):
    """What must be looked at to tell a fact. The cheapest come first."""

    GRAPH = enum.auto()
    OP = enum.auto()
    ATTRIBUTES = enum.auto()
    FORMS = enum.auto()
    VALUES = enum.auto()


class Clause(NamedTuple):
    """One fact of a trigger."""

    source: Source
    steps: int  # how many producers back
    fact: str


_SOURCES = {
    **dict.fromkeys((topic(FEATURE_FACT), "rounds"), Source.GRAPH),
    **dict.fromkeys(("op", "op writes", "spelling"), Source.OP),
    "grid": Source.ATTRIBUTES,
    "values": Source.VALUES,
}


def _source(fact: str) -> Source:
    return Source.ATTRIBUTES if fact[:1] == "." else _SOURCES.get(topic(fact), Source.FORMS)


@functools.lru_cache(4096)
def _clauses(trigger: Trigger) -> tuple[Clause, ...]:
    """The graph as a whole is not there yet. It is taken to have several ops, and a trigger with
    any other such fact cannot steer.
    """
    facts = (split(fact) for fact in trigger if fact != SEVERAL_OPS)
    return tuple(sorted(Clause(_source(fact), steps, fact) for steps, fact in facts))


@functools.lru_cache(4096)
def _scope(trigger: Trigger) -> str:
    """An op or a group that its node must be. Empty where any will do."""
    return next((fact.partition(": ")[2] for fact in trigger if topic(fact) == "op"), "")


class Triggers:
    def __init__(self, triggers: Iterable[Trigger]) -> None:
        self._by_scope: defaultdict[str, list[Trigger]] = defaultdict(list)
        for trigger in filter(None, triggers):
            self._by_scope[_scope(trigger)].append(trigger)

    def of(self, name: str) -> list[tuple[Trigger, tuple[Clause, ...]]]:
        """Those that a node of this computation may have."""
        scopes = (name, *groups_of(name), "")
        return [(one, _clauses(one)) for scope in scopes for one in self._by_scope.get(scope, ())]
