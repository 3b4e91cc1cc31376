"""Which seeds a batch mutates, and which of its cases become seeds. See docs/strategies.md."""

import itertools
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import Plan, Seed
from parityfuzz.cases.verdict import Traits, Verdict
from parityfuzz.families import graph_family
from parityfuzz.sandbox.session import Session
from parityfuzz.strategies.draw import RandomDraw

# The share of cases that are mutants.
_USUALLY, _WHERE_PASSES_SHOW = 0.12, 0.5
_MOST_SEEDS = 12  # of each kind, since every plan is kept in a journal


def seeds_per_batch(traits: Traits) -> int:
    return max(1, min(traits.stretch // 4, _MOST_SEEDS))


class Tour:
    """Each idiom runs as it is, under each of the target's sets of options, early in a run.

    Left to chance, a slow target would meet most of them only as mutants, and the pass that one
    stands for might never fire. This hands out their numbers, which a job knows the end of.
    """

    def __init__(self) -> None:
        self._stops: Iterator[int] = itertools.count()
        self._missed: list[int] = []

    def next_stops(self, traits: Traits) -> tuple[int, ...]:
        """For half of a batch."""
        count = max(1, traits.stretch // 2 // _cases_per_stop(traits))
        again, self._missed = self._missed[:count], self._missed[count:]
        return (*again, *itertools.islice(self._stops, count - len(again)))

    def note(self, stops: Sequence[int], cases: int, traits: Traits) -> None:
        """A batch ends at its first new failure, which may come after few `cases`."""
        self._missed += stops[math.ceil(cases / _cases_per_stop(traits)) :]


def _cases_per_stop(traits: Traits) -> int:
    return len(traits.option_sets) or 1


def with_seeds(
    plan: Plan, session: Session, first: int, kept: Sequence[Seed], stops: Sequence[int]
) -> Plan:
    """For the batch that begins at the index `first`, and with these `stops` of the `Tour`."""
    settings = session.settings
    if session.family.case_type is not Graph or settings.asks_for_certain_graphs:
        return plan
    count, run = seeds_per_batch(session.traits), settings.seed or 0
    batch = first // session.traits.stretch
    draw, turns = RandomDraw(f"{run}:seeds:{batch}"), range(batch * count, (batch + 1) * count)
    if own := settings.model_seeds:
        seeds = tuple(map(Seed, dict.fromkeys(own[turn % len(own)] for turn in turns)))
        return replace(plan, seeds=seeds, mutant_share=1.0, keeps_to_seeds=True)
    sketches = graph_family().built_in_seeds(draw, run, turns)
    if session.ready.passes:
        idioms = graph_family().idioms(run, stops)
        tour = (one for one in idioms for _ in range(_cases_per_stop(session.traits)))
        plan = replace(plan, tour=dict(enumerate(tour, first)))
    share = _WHERE_PASSES_SHOW if session.ready.passes else _USUALLY
    seeds = (*map(Seed, dict.fromkeys(sketches)), *kept)
    return replace(plan, seeds=seeds, mutant_share=share) if seeds else plan


class Harvest:
    """Of one batch: the smallest case that passed, for each pass that fired."""

    def __init__(self, session: Session) -> None:
        self._family = session.family
        self._smallest: dict[str, tuple[int, Graph]] = {}

    def note(self, case: Case, verdict: Verdict) -> None:
        # The mutants of a failing case would mostly show its bug again.
        if verdict.passes and verdict.passed and isinstance(case, Graph):
            size = len(self._family.ops(case))
            for name in verdict.passes:
                if name not in self._smallest or size < self._smallest[name][0]:
                    self._smallest[name] = size, case

    def seeds(self) -> dict[str, Seed]:
        cases = {id(case): case for _, case in self._smallest.values()}
        sketches = {key: graph_family().as_seed(case) for key, case in cases.items()}
        return {
            name: Seed(sketches[id(case)], case.options, size)
            for name, (size, case) in self._smallest.items()
            if sketches[id(case)]
        }
