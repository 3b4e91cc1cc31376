"""Whether a failure comes from known causes alone. Only an experiment may say so.

A trigger that holds is a reason to look. The site where it holds is cut out and run by itself.
It must fail as the known cause does, in the same function, and the cause's cure must mend it.
Then the rest of the case is run, since another bug may be there too.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from parityfuzz.cases.base import Case, replace
from parityfuzz.cases.verdict import Failure, follows
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.store.codec import encode_case
from parityfuzz.store.witness import Witness
from parityfuzz.targets.conditions import CONDITIONS, conditions_in
from parityfuzz.triage.suspects import lines_beyond
from parityfuzz.triage.trials import Trials, without_options

Failing = tuple[Case, Failure]

_MOST_STEPS = 8  # past that, the reducer is cheaper
_PARTS_TRIED = 3


@dataclass
class Recognition:
    left: Failing | None  # what still fails once the known causes are taken away
    hits: list[tuple[Witness, Case]] = field(default_factory=list)  # and the part that showed each


class KnownCauses:
    def __init__(self, trials: Trials, witnesses: Sequence[Witness]) -> None:
        self._trials, self._witnesses = trials, witnesses
        self._family, self._causes = trials.session.family, trials.causes

    def resembles(self, case: Case, failure: Failure) -> bool:
        with contextlib.suppress(OutOfTimeError):
            return any(self._resembled(case, failure))
        return False

    def surely_resembles(self, case: Case, failure: Failure) -> bool:
        return any(one.manners or one.functions for one in self._resembled(case, failure))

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
        situations = self._trials.situations(case) if among else []
        return [witness for witness in among if witness.holds_in(situations)]

    def _resembled(self, case: Case, failure: Failure) -> Iterator[Witness]:
        alike = [witness for witness in self._witnesses if witness.failure.is_like(failure)]
        return (one for one in self._holding(case, alike) if self._fails_like(one, case, failure))

    def _fails_like(self, witness: Witness, case: Case, failure: Failure) -> bool:
        return (
            witness.failure.is_like(failure)
            and follows(self._causes.manners(case, failure, witness.manners), witness.manners)
            and self._reaches_place_of(witness, case)
        )

    def _reaches_place_of(self, witness: Witness, case: Case) -> bool:
        """A wrong result has no stack to compare. Other ops may have their own functions."""
        has_its_ops = self._family.ops(case) == witness.ops
        if witness.failure.kind != "mismatch" or not witness.functions or not has_its_ops:
            return True
        function = witness.functions[0]
        _, trace = self._trials.trace(case, (function.file,))
        usual = self._trials.usual_traces(case)
        return function in trace and bool(lines_beyond(trace, function, usual))

    def _take_one_away(self, recognition: Recognition, case: Case, failure: Failure) -> bool:
        # A wrong value can show further on as any failure, and a bad translation as another error.
        possible = [
            witness
            for witness in self._witnesses
            if witness.failure.is_like(failure)
            or witness.failure.kind == "mismatch"
            or (
                witness.failure.kind == failure.kind == "error"
                and witness.failure.stage == failure.stage
            )
        ]
        holding = self._holding(case, possible)
        holding.sort(key=lambda one: (not one.failure.is_like(failure), -len(one.trigger)))
        for witness in holding:
            trigger = without_options(witness.trigger)
            for number, part in enumerate(self._causes.parts(case, trigger)):
                if number >= _PARTS_TRIED and part is not case:
                    continue
                shown = (failure,) if part is case else self._trials.run(part).failures
                if any(self._fails_like(witness, part, one) for one in shown):
                    if self._goes_on(recognition, witness, case, part):
                        return True
                elif shown and part is not case and not self.resembles(part, shown[0]):
                    recognition.left = part, shown[0]  # another bug, inside the known trigger
                    return False
        return False

    def _goes_on(self, recognition: Recognition, witness: Witness, case: Case, part: Case) -> bool:
        """Try the cure on a part that fails as `witness` does, and say what is left to examine."""
        trigger = without_options(witness.trigger)
        cures = (self._causes.cured(part, trigger, cure) for cure in witness.cures)
        cured = next((one for variants in cures for one in variants), None)
        verdict = None if cured is None else self._trials.run(cured)
        if cured is not None and verdict and verdict.failures:
            recognition.left = cured, verdict.failures[0]
            return True
        # With no cure to try, the part must hold nothing but what the witness holds.
        is_bare = len(self._family.ops(part)) <= len(witness.ops)
        if witness.is_long:  # its trigger leaves out most of what it holds
            is_bare = is_bare and encode_case(part)[0] == witness.stored_case
        if not (is_bare or (verdict and verdict.passed)):
            return False
        if self._needs_more_conditions(witness, part):
            return False
        recognition.hits.append((witness, part))
        rest = None if part is case else self._causes.rest(case, trigger)
        failures = () if rest is None else self._trials.run(rest).failures
        recognition.left = (rest, failures[0]) if rest is not None and failures else None
        return True

    def _needs_more_conditions(self, witness: Witness, part: Case) -> bool:
        """Whether it passes under only those conditions of a run that the known bug needs."""
        spare = {*CONDITIONS} - conditions_in(witness.trigger)
        options = {name: value for name, value in part.options.items() if name not in spare}
        return options != part.options and self._trials.run(replace(part, options=options)).passed
