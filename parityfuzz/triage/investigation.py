"""From a failing case to an entry: confirm it, reduce it, and study its cause."""

import contextlib
import difflib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import BASELINE_WRONG, VARIES, Failure, Verdict
from parityfuzz.families import graph_family
from parityfuzz.families.base import NOTHING_KNOWN, Known
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import Entry, Origin
from parityfuzz.store.witness import Witness
from parityfuzz.triage.option_trials import try_options
from parityfuzz.triage.places import placed
from parityfuzz.triage.recognition import KnownCauses
from parityfuzz.triage.recording import entry_of
from parityfuzz.triage.same_cause import same_cause
from parityfuzz.triage.trials import Trials

HANG_PATIENCE = 2  # a slow case on a busy machine is no hang
_REPEATS, _REPEAT_SECONDS = 6, 1.0  # where runs are cheap, to tell steady from flaky
_SIGHTS, _MOST_TRIES = 6, 200  # of a flaky failure, to learn how rare it is
_REDUCING_SHARE = 0.7  # of the time left; the rest is for the study and the last confirmation


class UndecidedError(Exception):
    """A failure could be neither confirmed nor refuted. The message says why."""


class Investigation:
    """Any step may raise OutOfTimeError when the session's deadline has passed."""

    def __init__(
        self, session: Session, case: Case, failure: Failure, origin: Origin | None = None
    ) -> None:
        self._session, self._family = session, session.family
        self._case, self._failure = case, failure
        self._origin = origin or Origin()
        self._trials = Trials(session)
        self._cut_short = False

    def confirm(self) -> Entry | None:
        """The unreduced entry, or None where the failure was our shortcut's or the machine's.

        A flaky entry is final, and reduced as far as it can be.
        """
        verdict = self._fresh()
        if not verdict.compared:  # the public API may refuse a part that the failure does not need
            with self._budget(self._session.settings.reduce_time):
                self._shrink(NOTHING_KNOWN)
            verdict = self._fresh()
        if verdict.inconclusive == BASELINE_WRONG:  # an old bug, which its shortcut had hidden
            return None
        if not verdict.compared:
            reason = (verdict.unsupported or verdict.inconclusive).partition("\n")[0]
            raise UndecidedError(f"{self._failure.symptom}, but a fresh process says: {reason}")
        if verdict.failures:
            if same := verdict.like(self._failure):
                self._adopt(same)
            else:
                self._failure = verdict.failures[0]
                self._repeat()
            return self._entry()
        if self._failure.kind == "hang":
            return None
        # Without shortcuts, the failure was seen through the public API, if only once.
        if not self._session.ready.has_shortcuts or any(self._repeat()):
            return self._flaky(self._session.settings.reduce_time)
        self._session.end_warm_worker()  # an earlier case may have spoilt it for all that follow
        return None

    def reduce(self, seconds: float, known: Sequence[Witness] = ()) -> Entry | None:
        """The reduced entry. None where its cause is `known`, or it never fails again."""
        original, causes = self._case, KnownCauses(self._trials, known)
        with self._budget(seconds):
            self._shrink(causes)
        if causes.explains(self._case, self._failure):
            return None
        steady = self._repeat()
        if not any(steady) and self._trials.fast and self._session.ready.has_shortcuts:
            # The shortcut led the reducer astray: start again without it.
            self._case, self._trials.fast = original, False
            return self.reduce(seconds, known) if self.confirm() else None
        if not all(steady):
            self._case = self._case if any(steady) else original
            return self._flaky(seconds)
        # A hang costs a timeout for each try, so what was reached in the budget is final.
        reduced = not self._cut_short or self._time_left() > seconds or self._failure.kind == "hang"
        return replace(self.study(seconds, known), reduced=reduced)

    def study(self, seconds: float, known: Sequence[Witness] = ()) -> Entry:
        """The entry of the case as it is. Where time runs out, it is not `studied`."""
        session, case, failure = self._session, self._case, self._failure
        entry = None
        with contextlib.suppress(OutOfTimeError):
            with self._budget(seconds):
                self._leave_shortcuts_that_hide_it()
                causes = KnownCauses(self._trials, known)
                study = self._trials.causes.study(case, failure, self._trials.run, causes)
            studied = entry_of(session, case, failure, self._origin, study)
            with self._budget(seconds):
                witness = placed(studied.witness, case, self._trials)
            entry = replace(studied, reduced=True, witness=witness)
        if entry and any(same_cause(entry.witness, witness) for witness in known):
            return entry  # it is only a further witness, and nobody reads what follows
        with self._budget(seconds):
            by_option = try_options(case, session.traits, self._trials.run)
        opinion = ""
        if isinstance(case, Graph) and self._time_left() > 5:
            opinion = graph_family().second_opinion(case, failure)
        entry = entry or replace(self._entry(), reduced=True)
        return replace(entry, second_opinion=opinion, **by_option)

    def _flaky(self, seconds: float) -> Entry:
        """Each smaller case gets as many tries as this one takes to fail several times."""
        self._cut_short, sights, tries = False, 0, 0
        with self._budget(seconds), contextlib.suppress(OutOfTimeError):
            while sights < _SIGHTS and tries < _MOST_TRIES:
                sights += self._followed(self._session.verdict(self._case)) is not None
                tries += 1
            if sights == _SIGHTS:
                self._trials.fast, self._trials.tries = True, max(tries, 2 * _SIGHTS)
                self._shrink(NOTHING_KNOWN)
        self._trials.tries = 1
        reduced = sights == _SIGHTS and not self._cut_short
        return replace(self._entry(), state="flaky", reduced=reduced)

    def _shrink(self, known: Known) -> None:
        self._leave_shortcuts_that_hide_it()
        self._reset_options()
        self._case = self._family.reduce(self._case, self._failure, self._still_fails, known)
        if (verdict := self._trials.recall(self._case)) and (shown := self._followed(verdict)):
            self._adopt(shown)
        self._reset_options()

    def _leave_shortcuts_that_hide_it(self) -> None:
        if self._trials.fast and self._session.ready.has_shortcuts:
            self._trials.fast = self._still_fails(self._case) is not None

    def _reset_options(self) -> None:
        """Most failures need none, so all go at once before each is tried alone."""
        names = list(self._case.options)
        for dropped in (names, *([name] for name in names)):
            options = {k: v for k, v in self._case.options.items() if k not in dropped}
            if options != self._case.options:
                failure = self._still_fails(simpler := replace(self._case, options=options))
                if failure and failure.is_like(self._failure):
                    self._case = simpler

    def _still_fails(self, case: Case) -> Failure | None:
        if self._time_left() > 0:
            with contextlib.suppress(OutOfTimeError):
                return self._followed(self._trials.run(case))
        self._cut_short = True
        return None

    def _followed(self, verdict: Verdict) -> Failure | None:
        if same := verdict.like(self._failure):
            return replace(same, symptom=self._failure.symptom)
        return next((f for f in verdict.failures if self._family.leads_to(self._failure, f)), None)

    def _adopt(self, failure: Failure) -> None:
        """Take a newer sight of the failure, but keep what is known to vary in its symptom."""
        is_like = failure.is_like(self._failure)
        self._failure = replace(failure, symptom=self._failure.symptom) if is_like else failure

    def _fresh(self) -> Verdict:
        patience = HANG_PATIENCE if self._failure.kind == "hang" else 1
        return self._session.fresh_verdict(self._case, patience)

    def _repeat(self) -> list[bool]:
        """Whether each of a few fresh runs fails. It keeps the failure as they show it."""
        until = time.monotonic() + min(_REPEAT_SECONDS, self._time_left() / 4)
        failed: list[bool] = []
        while not failed or (len(failed) < _REPEATS and time.monotonic() < until):
            verdict = self._fresh()
            for failure in verdict.failures:
                self._failure = _without_what_varies(self._failure, failure)
            if same := verdict.like(self._failure):
                self._adopt(same)
            failed.append(same is not None)
        return failed

    def _budget(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        return self._session.limited_to(min(seconds, self._time_left() * _REDUCING_SHARE))

    def _time_left(self) -> float:
        return self._session.deadline - time.monotonic()

    def _entry(self) -> Entry:
        return entry_of(self._session, self._case, self._failure, self._origin)


def _without_what_varies(first: Failure, again: Failure) -> Failure:
    """Words that change when one case fails twice at one place are no part of its cause."""
    same_place = (first.kind, first.stage, first.frames[-1:]) == (
        again.kind,
        again.stage,
        again.frames[-1:],
    )
    ours, theirs = first.symptom.split(), again.symptom.split()
    if first.is_like(again) or first.kind == "mismatch" or not same_place or ours[:1] != theirs[:1]:
        return first
    spans = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    words = [" ".join(ours[i:j]) if tag == "equal" else VARIES for tag, i, j, _, _ in spans]
    return replace(first, symptom=" ".join(words))
