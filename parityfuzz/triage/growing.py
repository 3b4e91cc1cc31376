"""After shrinking, grow: find the form of a bug that a real model is likeliest to meet.

The smallest case of a bug may have an empty tensor that the bug does not need, or end in an error
where a model would silently get a wrong result. Findings are ranked by the grown case.
"""

import contextlib
import itertools
import time
from collections.abc import Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Failure, Severity, follows
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store.codec import TENSOR_FILE
from parityfuzz.store.entry import Entry, reach_of
from parityfuzz.store.witness import Witness
from parityfuzz.triage.causes import causes_of
from parityfuzz.triage.investigation import Investigation, UndecidedError
from parityfuzz.triage.models import with_models
from parityfuzz.triage.pass_graphs import with_pass_graphs
from parityfuzz.triage.recognition import KnownCauses
from parityfuzz.triage.recording import entry_of
from parityfuzz.triage.reproducers import best_script
from parityfuzz.triage.same_cause import same_cause
from parityfuzz.triage.trials import Trials, own_case, without_options

_TRIES_FOR_A_STEP = 4
_SHARE_OF_TIME_LEFT = 0.5


def grown_if_new(session: Session, entry: Entry, known: Sequence[Witness]) -> Entry:
    """A further witness of a known cause is never shown, so it is not worth the time."""
    is_known = any(same_cause(entry.witness, witness) for witness in known)
    is_final = entry.reduced and entry.state == "open"
    return grown(session, entry, known) if is_final and not is_known else entry


def grown(session: Session, entry: Entry, others: Sequence[Witness] = ()) -> Entry:
    """With its reach, its models and its best script. `others` are the witnesses of other causes.

    Where time runs out, it has the steps that were done, and is not marked `grown`.
    """
    time_left = session.deadline - time.monotonic()
    seconds = min(session.settings.reduce_time, time_left * _SHARE_OF_TIME_LEFT)
    growth = _Growth(session, others)
    with contextlib.suppress(OutOfTimeError), session.limited_to(seconds):
        if entry.studied and entry.failure.kind != "hang":
            entry = growth.worse(entry, seconds)
            while simpler := growth.more_ordinary(entry):
                entry = simpler
        entry = _with_script(session, entry)
        entry = with_pass_graphs(session, entry)
        entry = with_models(session, entry, others)
    return entry


def _with_script(session: Session, entry: Entry) -> Entry:
    case = own_case(session, entry.case)
    script = best_script(session, case, entry.failure)
    oddities = tuple(filter(None, (*causes_of(session.family).oddities(case), script.oddity)))
    files = {name: data for name, data in entry.files.items() if not name.startswith("repro.")}
    files |= script.files
    reach = reach_of(oddities, entry.models)
    return replace(entry, grown=True, reach=reach, oddities=oddities, files=files)


class _Growth:
    """A variant counts only if it has the entry's trigger, and no other cause explains it."""

    def __init__(self, session: Session, others: Sequence[Witness]) -> None:
        self._session, self._causes, self._others = session, causes_of(session.family), others
        self._trials = Trials(session)
        self._known = KnownCauses(self._trials, others)

    def more_ordinary(self, entry: Entry) -> Entry | None:
        variants = self._causes.more_ordinary(own_case(self._session, entry.case))
        fitting = ((one, facts) for one in variants if (facts := self._site(one, entry)))
        for variant, facts in itertools.islice(fitting, _TRIES_FOR_A_STEP):
            failure = self._trials.run(variant).like(entry.failure)
            if (
                failure
                and follows(
                    self._causes.manners(variant, failure, entry.witness.manners),
                    entry.witness.manners,
                )
                and not self._known.surely_resembles(variant, failure)
                and (failure := self._session.fresh_verdict(variant).like(entry.failure))
            ):
                return self._with_case(entry, variant, failure, facts)
        return None

    def _with_case(
        self, entry: Entry, case: Case, failure: Failure, facts: frozenset[str]
    ) -> Entry:
        new = entry_of(self._session, case, failure, entry.origin)
        witness = replace(
            entry.witness,
            failure=replace(failure, symptom=entry.failure.symptom),
            ops=new.ops,
            facts=tuple(sorted(facts)),
            stored_case=new.stored_case,
        )
        of_the_case = ("files", "program", "diagram", "reach", "oddities")
        kept = {name: getattr(new, name) for name in of_the_case}
        # The last two were of the other case.
        return replace(entry, **kept, witness=witness, second_opinion="", pass_graphs=None)

    def worse(self, entry: Entry, seconds: float) -> Entry:
        """The entry of the silent wrong result that the bug also gives, or else `entry`."""
        if entry.failure.kind == "mismatch" or TENSOR_FILE in entry.files:
            return entry
        for variant in self._causes.in_use(own_case(self._session, entry.case)):
            failures = self._trials.run(variant).failures if self._site(variant, entry) else ()
            for failure in failures:
                is_worse = failure.severity == Severity.WRONG_RESULT
                if is_worse and (new := self._investigated(variant, failure, entry, seconds)):
                    return replace(new, id=entry.id, witnesses=entry.all_witnesses)
        return entry

    def _investigated(
        self, case: Case, failure: Failure, entry: Entry, seconds: float
    ) -> Entry | None:
        if self._known.explains(case, failure) or self._outlives_the_cure(case, failure, entry):
            return None
        investigation = Investigation(self._session, case, failure, entry.origin)
        with contextlib.suppress(UndecidedError):
            new = investigation.confirm() and investigation.reduce(seconds, self._others)
            if new and new.studied and new.reduced and new.failure.severity == failure.severity:
                is_other = any(same_cause(new.witness, other) for other in self._others)
                return new if self._site(new.case, entry) and not is_other else None
        return None

    def _outlives_the_cure(self, case: Case, failure: Failure, entry: Entry) -> bool:
        trigger = without_options(entry.witness.trigger)
        cured = (
            one for cure in entry.witness.cures for one in self._causes.cured(case, trigger, cure)
        )
        return any(self._trials.run(one).like(failure) for one in itertools.islice(cured, 1))

    def _site(self, case: Case, entry: Entry) -> frozenset[str]:
        """The facts of the site in `case` that has the entry's trigger. Empty where none has."""
        situations = self._trials.situations(case)
        return next(
            (facts for facts in situations if facts.issuperset(entry.witness.trigger)), frozenset()
        )
