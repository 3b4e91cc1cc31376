"""Whether a failure comes from known causes alone. Only an experiment may say so.

A trigger that holds is a reason to look. The place where it holds is cut out and run by itself.
It must fail as the known cause does, and the cause's cure must mend it. Then the rest of the case
is run, since another bug may be there too.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from parityfuzz.cases.base import OPTION_FACT, Case
from parityfuzz.cases.verdict import Failure, follows
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.store.codec import encode_case
from parityfuzz.store.witness import Witness
from parityfuzz.triage.trials import Trials

Failing = tuple[Case, Failure]

_MOST_STEPS = 8  # past that, the reducer is cheaper
_PARTS_TRIED = 3


@dataclass
class Recognition:
    left: Failing | None  # what still fails once the known causes are taken away
    hits: list[tuple[Witness, Case]] = field(default_factory=list)  # and the part that showed each


def option_facts(case: Case) -> frozenset[str]:
    return frozenset(f"{OPTION_FACT}{name}={value}" for name, value in case.options.items())


def without_options(facts: Sequence[str]) -> frozenset[str]:
    return frozenset(fact for fact in facts if not fact.startswith(OPTION_FACT))


class KnownCauses:
    def __init__(self, trials: Trials, witnesses: Sequence[Witness]) -> None:
        self._trials, self._family, self._witnesses = trials, trials.session.family, witnesses

    def resembles(self, case: Case, failure: Failure) -> bool:
        with contextlib.suppress(OutOfTimeError):
            return any(
                not self._is_spelled_apart(one, case, failure)
                for one in self._resembled(case, failure)
            )
        return False

    def resembles_in_manner(self, case: Case, failure: Failure) -> bool:
        return any(witness.manners for witness in self._resembled(case, failure))

    def explains(self, case: Case, failure: Failure) -> bool:
        with contextlib.suppress(OutOfTimeError):
            return self.recognise(case, failure).left is None
        return False

    def recognise(self, case: Case, failure: Failure) -> Recognition:
        recognition = Recognition((case, failure))
        for _ in range(_MOST_STEPS):
            if recognition.left is None or not self._take_one_away(recognition, *recognition.left):
                break
        return recognition

    def _holding(self, case: Case, among: Sequence[Witness]) -> list[Witness]:
        options = option_facts(case)
        situations = [facts | options for facts in self._family.situations(case)] if among else []
        return [witness for witness in among if witness.holds_in(situations)]

    def _resembled(self, case: Case, failure: Failure) -> Iterator[Witness]:
        alike = [witness for witness in self._witnesses if witness.failure.is_like(failure)]
        return (one for one in self._holding(case, alike) if self._fails_like(one, case, failure))

    def _fails_like(self, witness: Witness, case: Case, failure: Failure) -> bool:
        if not witness.failure.is_like(failure):
            return False
        if witness.is_long and witness.is_mirrored_in(encode_case(case)[0]):
            return False
        return follows(self._family.manners(case, failure, witness.manners), witness.manners)

    def _is_spelled_apart(self, witness: Witness, case: Case, failure: Failure) -> bool:
        trigger = without_options(witness.trigger)
        return self._family.is_wrong_only_as_spelled(case, failure, trigger, self._trials.run)

    def _take_one_away(self, recognition: Recognition, case: Case, failure: Failure) -> bool:
        # A wrong value can show further on with another symptom. An error or a crash cannot.
        possible = [
            witness
            for witness in self._witnesses
            if witness.failure.is_like(failure) or witness.failure.kind == "mismatch"
        ]
        holding = self._holding(case, possible)
        holding.sort(key=lambda one: (not one.failure.is_like(failure), -len(one.trigger)))
        for witness in holding:
            trigger = without_options(witness.trigger)
            for number, part in enumerate(self._family.parts(case, trigger)):
                if number >= _PARTS_TRIED and part is not case:
                    continue
                shown = (failure,) if part is case else self._trials.run(part).failures
                if alike := [one for one in shown if self._fails_like(witness, part, one)]:
                    if self._is_spelled_apart(witness, part, alike[0]):
                        recognition.left = part, alike[0]
                        return False
                    if self._goes_on(recognition, witness, case, part):
                        return True
                elif shown and part is not case and not self.resembles(part, shown[0]):
                    recognition.left = part, shown[0]  # another bug, inside the known trigger
                    return False
        return False

    def _goes_on(self, recognition: Recognition, witness: Witness, case: Case, part: Case) -> bool:
        """Try the cure on a part that fails as `witness` does, and say what is left to examine."""
        trigger = without_options(witness.trigger)
        cures = (self._family.cured(part, trigger, cure) for cure in witness.cures)
        cured = next((one for variants in cures for one in variants), None)
        verdict = None if cured is None else self._trials.run(cured)
        if cured is not None and verdict and verdict.failures:
            recognition.left = cured, verdict.failures[0]
            return True
        # With no cure to try, the part must hold nothing but what the witness holds.
        is_bare = len(self._family.ops(part)) <= len(witness.ops)
        if not (is_bare or (verdict and verdict.passed)):
            return False
        recognition.hits.append((witness, part))
        rest = None if part is case else self._family.rest(case, trigger)
        failures = () if rest is None else self._trials.run(rest).failures
        recognition.left = (rest, failures[0]) if rest is not None and failures else None
        return True
