"""Which real architectures meet a bug. A trigger that holds in one is only a reason to look.

The calls that have the trigger are cut out and run. They must fail by the bug's own cause, and the
calls around them must not mend that.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from parityfuzz.cases.verdict import Failure
from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import Entry, reach_of
from parityfuzz.store.witness import Witness
from parityfuzz.triage.recognition import KnownCauses
from parityfuzz.triage.trials import Trials, own_case

if TYPE_CHECKING:
    from parityfuzz.triage.graph.model_pieces import Match

_MOST_MISSES, _MOST_PIECES = 6, 16  # for one bug


@dataclass
class Evidence:
    confirmed: set[str] = field(default_factory=set)
    undecided: set[str] = field(default_factory=set)  # with a match that was not compared


def with_models(session: Session, entry: Entry, others: Sequence[Witness]) -> Entry:
    """`others` are the witnesses of other causes. A bug that does not show stays as it is."""
    if not entry.lacks_models:
        return entry
    from parityfuzz.triage.graph.model_pieces import shipped_matcher  # it loads torch

    own, trials = entry.all_witnesses, Trials(session)
    matches = [] if entry.state == "fixed" else shipped_matcher().matches(own)
    case = own_case(session, entry.case)
    if any(match.part for match in matches) and not trials.run(case).like(entry.failure):
        trials.fast = False  # a shortcut may hide it
        if not trials.run(case).like(entry.failure):
            return entry
    models = tuple(sorted(examine(trials, matches, own, others).confirmed))
    return replace(entry, models=models, reach=reach_of(entry.oddities, models))


def examine(
    trials: Trials, matches: Sequence[Match], own: Sequence[Witness], others: Sequence[Witness]
) -> Evidence:
    evidence, left, misses = Evidence(), list(matches), 0
    for turn, match in enumerate(_by_promise(left, evidence.confirmed), 1):
        is_met = _is_met(trials, match, own, others)
        if is_met is not False:
            (evidence.confirmed if is_met else evidence.undecided).update(match.models)
        misses += not is_met
        if misses == _MOST_MISSES or turn == _MOST_PIECES:
            break
    evidence.undecided.update(*(match.models for match in left))
    evidence.undecided -= evidence.confirmed
    return evidence


def _by_promise(left: list[Match], settled: Collection[str]) -> Iterator[Match]:
    """From `left`, that of the most further models. Until one fails, by turns with the likest."""
    wants_likeness = True

    def promise(match: Match) -> tuple[int, ...]:
        further = len(match.models.difference(settled))
        return (*match.likeness, further) if wants_likeness else (further, *match.likeness)

    while further := [match for match in left if match.models.difference(settled)]:
        left.remove(best := max(further, key=promise))
        if best.part:
            yield best
            wants_likeness = not wants_likeness and not settled


def _is_met(
    trials: Trials, match: Match, own: Sequence[Witness], others: Sequence[Witness]
) -> bool | None:
    """None where the target's result could not be compared."""
    assert match.part
    part = own_case(trials.session, match.part)
    if not (verdict := trials.run(part)).compared:
        return None
    all_causes, its_cause = KnownCauses(trials, [*own, *others]), KnownCauses(trials, own)

    def has_its_cause(failure: Failure) -> bool:
        causes = [witness for witness, _ in all_causes.recognise(part, failure).hits]
        # No experiment recognises a long pattern, so there it is enough that no sibling does.
        return any(witness in own for witness in causes) if causes else match.witness.is_long

    alike = (failure for failure in verdict.failures if its_cause.resembles(part, failure))
    if not (failure := next(filter(has_its_cause, alike), None)):
        return False
    # A reader may broadcast a wrong shape away, or promote a wrong dtype, so only it can tell.
    lasts = failure.kind != "mismatch" or "elements" in failure.detail
    for piece in match.in_place(alone_too=lasts):
        verdict = trials.run(own_case(trials.session, piece))
        if verdict.passed or verdict.like(failure):
            return not verdict.passed
    return None  # the calls around it are refused, or fail first
