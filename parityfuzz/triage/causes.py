"""The experiments that triage can make on a family's cases. Graphs allow finer ones than these."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from parityfuzz.cases.architecture import ArchitectureCase
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Failure
from parityfuzz.families.base import C, Family, Known, Run
from parityfuzz.strategies.draw import RandomDraw

_FRESH_DRAWS, _USUAL_CASES = 200, 3


class KnownApart(Known, Protocol):
    def surely_resembles(self, case: Any, failure: Failure) -> bool:
        """Whether it resembles a known cause by more than a symptom: by a manner or a place."""


@dataclass(frozen=True)
class Study:
    """What experiments on a reduced case say of its cause."""

    facts: frozenset[str]  # of the site in the case that fails
    trigger: frozenset[str]  # those that the failure needs
    cures: frozenset[str]  # those of the trigger without which the case was seen to pass
    manners: frozenset[str] = frozenset()  # how it is wrong, whatever the values


class Causes(Generic[C]):
    """docs/causes.md says how triage uses facts, triggers, cures and manners."""

    def __init__(self, family: Family[C]) -> None:
        self._family = family

    def situations(self, case: C) -> list[frozenset[str]]:
        """The facts of each site in a case. A trigger holds where one site has all its facts."""
        return [self._family.facts(case)]

    def manners(self, case: C, failure: Failure, among: Collection[str], /) -> frozenset[str]:
        """How a result is wrong, beyond what its symptom says. Only those `among` these matter."""
        return frozenset()

    def study(self, case: C, failure: Failure, run: Run[C], known: KnownApart, /) -> Study:
        trigger = self._family.trigger(case, failure, lambda one: run(one).like(failure))
        return Study(self._family.facts(case) | trigger, trigger, cures=trigger)

    def parts(self, case: C, trigger: frozenset[str], /) -> Iterator[C]:
        """Cases that each hold one site of `case` with the trigger, and little else."""
        yield case

    def rest(self, case: C, trigger: frozenset[str], /) -> C | None:
        """The case less the sites with the trigger. None where nothing else can be run."""
        return None

    def cured(self, case: C, trigger: frozenset[str], cure: str, /) -> Iterator[C]:
        """Small changes of `case` that take the fact `cure` away, and so the trigger."""
        return (one for one in self._family.shrinks(case) if cure not in self._family.facts(one))

    def with_unrelated_ops(self, case: C, trigger: frozenset[str], /) -> Iterable[C]:
        """Variants with another op, where the trigger names none in particular."""
        return ()

    def fresh_cases(self, case: C, trigger: frozenset[str], /) -> Iterator[C]:
        """Other cases with the trigger, the same ones each time."""
        return (one for one in self._drawn(_FRESH_DRAWS) if self._family.facts(one) >= trigger)

    def usual_cases(self, case: C, /) -> Iterable[C]:
        """A few that are called as `case` is, the same ones each time. See `suspects.py`."""
        return (replace(one, options=case.options) for one in self._drawn(_USUAL_CASES))

    def shows_in_a_trace(self, failure: Failure, /) -> bool:
        """Whether the lines that a case runs can tell the place of such a failure."""
        return True

    def oddities(self, case: C, /) -> tuple[str, ...]:
        """What the case has that real use seldom does, in words. With none, it is ordinary."""
        return tuple(sorted(self._family.facts(case) & self._family.odd_facts))

    def more_ordinary(self, case: C, /) -> Iterable[C]:
        """Valid variants with fewer oddities."""
        return ()

    def in_use(self, case: C, /) -> Iterable[C]:
        """Valid variants in which the bug behind an error might give a wrong result instead."""
        return ()

    def _drawn(self, count: int) -> Iterator[C]:
        return (self._family.draw(RandomDraw(seed), Plan(), Counter()) for seed in range(count))


@functools.cache
def causes_of(family: Family[Any]) -> Causes[Any]:
    if family.case_type is ArchitectureCase:
        from parityfuzz.triage.architecture import ArchitectureCauses  # it loads transformers

        return ArchitectureCauses(family)
    if family.case_type is not Graph:
        return Causes(family)
    from parityfuzz.triage.graph import GraphCauses  # it loads torch

    return GraphCauses(family)
