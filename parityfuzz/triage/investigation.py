"""From a failing case to an entry: confirm it, reduce it, and find the option to blame."""

import contextlib
import hashlib
import platform
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

import parityfuzz
from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Failure, Verdict
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store import codec, machine
from parityfuzz.store.entry import FORMAT, Cause, Entry, Origin, State, make_id
from parityfuzz.triage.option_trials import try_options

HANG_PATIENCE = 2  # a slow case on a busy machine is no hang
_REPEATS, _REPEAT_SECONDS = (
    6,
    1.0,
)  # where runs are cheap, to tell steady from flaky
_REDUCING_SHARE = 0.7  # of the time left; the rest is for the trigger and the last confirmation


def matching(verdict: Verdict, failure: Failure) -> Failure | None:
    return next((f for f in verdict.failures if f.signature == failure.signature), None)


class Investigation:
    """Any step may raise OutOfTimeError when the session's deadline has passed."""

    def __init__(
        self, session: Session, case: Case, failure: Failure, origin: Origin | None = None
    ) -> None:
        self._session, self._family = session, session.family
        self._case, self._failure = case, failure
        self._origin = origin or Origin()
        self._cut_short = False
        self._fast = True
        self._verdicts: dict[bytes, Verdict] = {}

    def confirm(self) -> Entry | None:
        """The unreduced entry, or None where the failure was our shortcut's or the machine's."""
        verdict = self._plain(self._case)
        if verdict.failures:
            self._failure = matching(verdict, self._failure) or verdict.failures[0]
            return self._entry("open")
        if self._failure.kind == "hang":
            return None
        # Without shortcuts, the failure was seen through the public API, if only once.
        if not self._session.ready.has_shortcuts or any(self._repeat(self._case)):
            return self._entry("flaky")
        return None

    def reduce(self, seconds: float, known: Sequence[Cause] = ()) -> Entry | None:
        """The reduced entry. None where it has a `known` cause, or never fails again."""
        session, original = self._session, self._case
        with session.limited_to(min(seconds, self._time_left() * _REDUCING_SHARE)):
            self._shrink(known)
        facts = self._facts()
        if any(cause.explains(self._failure, facts) for cause in known):
            return None
        steady = self._repeat(self._case)
        if not any(steady) and self._fast and session.ready.has_shortcuts:
            # The shortcut led the reducer astray: start again without it.
            self._case, self._fast = original, False
            return self.reduce(seconds, known) if self.confirm() else None
        if not all(steady):
            self._case = self._case if any(steady) else original
            return self._entry("flaky")
        # A hang costs a timeout for each try, so what was reached in the budget is final.
        reduced = not self._cut_short or self._time_left() > seconds or self._failure.kind == "hang"
        with session.limited_to(min(seconds, self._time_left() * _REDUCING_SHARE)):
            trigger = self._trigger()
            trials = try_options(self._case, session.traits, self._verdict)
        opinion = ""
        if self._time_left() > 5:
            opinion = self._family.second_opinion(self._case, self._failure)
        entry = self._entry("open", trigger)
        return replace(entry, reduced=reduced, second_opinion=opinion, **trials)

    def _shrink(self, known: Sequence[Cause]) -> None:
        if self._fast and self._session.ready.has_shortcuts and not self._still_fails(self._case):
            self._fast = False
        self._reset_options()
        causes = [(cause.signature, cause.trigger) for cause in known]
        self._case = self._family.reduce(self._case, self._failure, self._still_fails, causes)
        if verdict := self._verdicts.get(self._key(self._case)):
            self._failure = self._followed(verdict) or self._failure
        self._reset_options()

    def _reset_options(self) -> None:
        for name in list(self._case.options):
            options = {key: value for key, value in self._case.options.items() if key != name}
            failure = self._still_fails(simpler := replace(self._case, options=options))
            if failure and failure.signature == self._failure.signature:
                self._case = simpler

    def _still_fails(self, case: Case) -> Failure | None:
        if self._time_left() > 0:
            with contextlib.suppress(OutOfTimeError):
                return self._followed(self._verdict(case))
        self._cut_short = True
        return None

    def _followed(self, verdict: Verdict) -> Failure | None:
        related = (f for f in verdict.failures if self._family.leads_to(self._failure, f))
        return matching(verdict, self._failure) or next(related, None)

    def _key(self, case: Case) -> bytes:
        # Not by equality, for which 1 is 1.0, nor by pickle, which also records shared objects.
        content = msgspec.msgpack.encode((case, self._fast), enc_hook=lambda a: a.__reduce__()[1])
        return hashlib.sha256(content).digest()

    def _verdict(self, case: Case) -> Verdict:
        key = self._key(case)
        if key not in self._verdicts:
            run = self._session.verdict if self._fast else self._session.plain_verdict
            self._verdicts[key] = run(case)
        return self._verdicts[key]

    def _plain(self, case: Case) -> Verdict:
        return self._session.plain_verdict(
            case, HANG_PATIENCE if self._failure.kind == "hang" else 1
        )

    def _repeat(self, case: Case) -> list[bool]:
        """Whether each of a few plain runs fails. It keeps the failure as they show it."""
        until = time.monotonic() + min(_REPEAT_SECONDS, self._time_left() / 4)
        failed: list[bool] = []
        while not failed or (len(failed) < _REPEATS and time.monotonic() < until):
            failure = matching(self._plain(case), self._failure)
            self._failure = failure or self._failure
            failed.append(failure is not None)
        return failed

    def _trigger(self) -> frozenset[str]:
        needed = self._family.trigger(self._case, self._failure, self._still_fails)
        return needed | option_facts(self._case)

    def _facts(self) -> frozenset[str]:
        return self._family.facts(self._case) | option_facts(self._case)

    def _time_left(self) -> float:
        return self._session.deadline - time.monotonic()

    def _entry(self, state: State, trigger: frozenset[str] | None = None) -> Entry:
        session, family, case, failure = self._session, self._family, self._case, self._failure
        facts = self._facts()
        needed = tuple(sorted(facts if trigger is None else trigger))
        stored_case, files = codec.encode_case(case)
        files |= family.repro(case, failure, session.traits, session.repro_part(case))
        origin = replace(
            self._origin,
            date=self._origin.date or datetime.now(UTC).isoformat(timespec="seconds"),
            directory=str(Path.cwd()) if session.info.arguments else "",
        )
        unreduced = stored_case if trigger is None else None
        return Entry(
            format=FORMAT,
            id=make_id(family.ops(case), session.info.name, failure.signature, needed, unreduced),
            target=session.info.name,
            family=session.info.family,
            state=state,
            reduced=False,
            failure=failure,
            ops=family.ops(case),
            trigger=needed,
            facts=tuple(sorted(facts.union(needed))),
            program=tuple(family.describe(case).splitlines()),
            diagram=family.diagram(case),
            versions=session.ready.versions
            | {"parityfuzz": parityfuzz.__version__, "python": platform.python_version()},
            environment={**machine.describe(), **session.ready.environment},
            origin=origin,
            stored_case=stored_case,
            files=files,
        )


OPTION_FACT = "option "


def option_facts(case: Case) -> frozenset[str]:
    return frozenset(f"{OPTION_FACT}{name}={value}" for name, value in case.options.items())
