"""One target with its family: cases in, verdicts out.

A `Run` is what the target did. A verdict has also passed the audit and the baseline.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case
from parityfuzz.cases.change import Change
from parityfuzz.cases.trace import Function, Line, Lines, Trace
from parityfuzz.cases.verdict import Failure, Verdict
from parityfuzz.sandbox.audit import Audit
from parityfuzz.sandbox.baseline.choice import choose_baseline, require_other_code
from parityfuzz.sandbox.baseline.comparison import Baseline, Way
from parityfuzz.sandbox.baseline.diff import Diff
from parityfuzz.sandbox.baseline.undoing import Undoing
from parityfuzz.sandbox.controls import controlled
from parityfuzz.sandbox.fork_server import (
    Outcome,
    OutOfTimeError,
    Sandbox,
    WorkerHandle,
)
from parityfuzz.sandbox.runs import Run, Runner, Watched
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import NO_SHORTCUTS_VARIABLE, TargetInfo
from parityfuzz.worker.loop import MOST_TURNS, Mode, Observed, Refused
from parityfuzz.worker.scripts import ScriptRun
from parityfuzz.worker.server import Ready
from parityfuzz.worker.tracer import EVERY_FILE

_CASES_PER_TIMEOUT = 4  # in a pack, which is far cheaper than its cases one by one
_TRACED_SLOWDOWN = 4  # so that tracing never makes a case seem to hang
_WATCHED_SLOWDOWN = 2  # likewise
_PARTS = 4  # of a watched pack that is split: most of its cases are aimed at the same lines


class Session:
    def __init__(self, target: str | TargetInfo, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.info = require_installed(target, settings)
        self.deadline = math.inf  # on the monotonic clock; past it, running raises OutOfTimeError
        self._worker: WorkerHandle | None = None
        self._is_probed = False
        self._at_once = 1  # cases to a message: about twice what the worker runs in a moment
        self._baseline: Baseline | None = None
        self._undoing: Undoing | None = None
        self._audit = Audit(lambda case: self.run_warm(case, packed=False))
        switch = {NO_SHORTCUTS_VARIABLE: "1"} if settings.no_shortcuts else {}
        started = replace(self.info, environment=self.info.environment | switch)
        against = None if settings.baseline is None else choose_baseline(self.info, settings)
        # Another target runs under the same --path, so there is nothing to compare with.
        has_diff = against and not against[1].path
        self.diff = (
            Diff(settings.path, *against) if settings.path and against and has_diff else None
        )
        self._watched = self.diff.watched if self.diff else {}
        self._sandbox = Sandbox(started, settings, list(self._watched))
        try:
            # Imported here, so that the family's framework loads while the target's does.
            from parityfuzz.families import load_family

            self.family = load_family(self.info.family)
            if against:
                self._baseline = Baseline(self, Session(*against))
            if self.diff and self._baseline:
                self._undoing = Undoing(self.diff, self._baseline.session, self._under_path)
            self.ready = self._described(self._sandbox.ready())
        except BaseException:
            self.close()
            raise
        self.traits = self.ready.traits
        if settings.no_shortcuts:
            self.traits = replace(self.traits, pack=1)
        if settings.precision is not None:
            precision = replace(self.traits.precision, relative=settings.precision)
            self.traits = replace(self.traits, precision=precision)

    def verdict(self, case: Case, *, packed: bool = True) -> Verdict:
        """In the warm worker, and unless `packed` is off, by the target's fast path."""
        return self._verdict(case, lambda session, one: session.run_warm(one, packed=packed))

    def fresh_verdict(self, case: Case, patience: float = 1) -> Verdict:
        """By the target's public API, in a process that has run nothing else."""
        verdict = self._verdict(case, lambda session, one: session.run_fresh(one, patience))
        if verdict.failures and self.info.is_adapter:  # this takes a second, and only entries ask
            self.ready = self._described(self._sandbox.ask("describe_imports"))
        return verdict

    def traced(
        self, case: Case, files: tuple[str, ...] = EVERY_FILE, *, packed: bool = True
    ) -> tuple[Verdict, Trace]:
        """`verdict`, and what the case ran in the files whose paths begin with one of `files`."""
        mode, timeout = self._quickest if packed else "public", self.settings.timeout
        outcome = self._sandbox.run(
            self._warm_worker(),
            [case],
            mode=mode,
            timeout=timeout * _TRACED_SLOWDOWN,
            deadline=self.deadline,
            traced=files,
        )
        trace, [ours] = self._sandbox.take_trace(), self._judge_all([case], outcome)

        def way(session: Runner, one: Case) -> Run:
            return ours if session is self else session.run_warm(one, packed=packed)

        return self._verdict(case, way), trace

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        """Of new cases that share their options, run as packs."""
        return self._explored(self.run_packs(cases))

    def watched_verdicts(
        self, cases: Sequence[Case], watched: Lines, known: set[Line], *, packed: bool
    ) -> list[Watched]:
        """`verdicts`, in groups that ran together, each with those of `watched` that it ran.

        A pack is split until each line that it runs is `known`, as those of a single case become.
        """
        groups = self._run_watched(cases, watched, known, packed)
        verdicts = iter(self._explored([run for runs, _ in groups for run in runs]))
        return [Watched([next(verdicts) for _ in runs], lines) for runs, lines in groups]

    def lines_of(self, case: Case) -> Lines:
        """Those of the diff that `case` runs, by the public API."""
        return self._run_watched([case], self._watched, set(), packed=False)[0][1]

    def passes_without(self, undone: Sequence[Change], case: Case, *, packed: bool) -> bool:
        """Whether `case` passes once these changes of the diff have their old text."""
        return bool(self._undoing and self._undoing.cures(undone, case, packed, self.deadline))

    def _under_path(self, folder: Path) -> "Session":
        return Session(self.info, replace(self.settings, path=folder, baseline=None, guided=False))

    def _run_watched(
        self, cases: Sequence[Case], watched: Lines, known: set[Line], packed: bool
    ) -> list[tuple[list[Run], Lines]]:
        if len(cases) == 1 or (packed and self.ready.has_shortcuts):
            outcome = self._sandbox.run(
                self._warm_worker(),
                cases,
                mode=self._quickest if packed else "public",
                timeout=self._timeout_of(cases) * _WATCHED_SLOWDOWN,
                deadline=self.deadline,
                watched=tuple(watched),
            )
            ran = self._sandbox.take_lines()
            lines = {file: ran[file].intersection(watched.get(file, ())) for file in ran}
            each = [(file, line) for file in lines for line in lines[file]]
            if len(cases) == 1:
                known.update(each)
                return [(self._judge_all(cases, outcome), lines)]
            if isinstance(outcome, list) and known.issuperset(each):
                return [(self._judge_all(cases, outcome), lines)]
        size = math.ceil(len(cases) / _PARTS)
        parts = (cases[first : first + size] for first in range(0, len(cases), size))
        return [
            group for part in parts for group in self._run_watched(part, watched, known, packed)
        ]

    def each_verdict(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        """Of new cases, one by one and with their positions. It stops short at the deadline."""
        with suppress(OutOfTimeError):
            for position, outcome in self._each_outcome(cases):
                yield position, self._explored(self._judge_all([cases[position]], outcome))[0]

    def run_warm(self, case: Case, *, packed: bool = True) -> Run:
        mode = self._quickest if packed else "public"
        outcome = self._run(self._warm_worker(), [case], mode, self.settings.timeout)
        return self._judge_all([case], outcome)[0]

    def run_fresh(self, case: Case, patience: float = 1) -> Run:
        worker = self._sandbox.fork()
        try:
            outcome = self._run(worker, [case], "public", self.settings.timeout * patience)
        finally:
            self._sandbox.end(worker)
        return self._judge_all([case], outcome)[0]

    def run_packs(self, cases: Sequence[Case]) -> list[Run]:
        """A pack that fails as a whole is split until the guilty cases stand alone."""
        if len(cases) <= 1 or not self.ready.has_shortcuts:
            return [self.run_warm(case) for case in cases]
        outcome = self._run(self._warm_worker(), cases, "packed", self._timeout_of(cases))
        if isinstance(outcome, list):
            return self._judge_all(cases, outcome)
        half = len(cases) // 2
        return self.run_packs(cases[:half]) + self.run_packs(cases[half:])

    def probe(self) -> tuple[Function, ...]:
        """From now on, the warm worker marks each line that it runs of these functions."""
        functions: tuple[Function, ...] = self._sandbox.ask("probe")
        if self._is_probed != bool(functions):
            self._is_probed = True
            self.end_warm_worker()
        return functions

    def take_marks(self) -> list[int]:
        """Which of those lines, counted through all the functions, ran since the last call."""
        return self._sandbox.take_marks() if self._is_probed else []

    def lowered_ops(self, case: Case) -> tuple[str, ...]:
        """Empty where the target cannot tell, or fails on the way."""
        outcome = self._run(self._warm_worker(), [case], "lowered ops", self.settings.timeout)
        told = outcome[0] if isinstance(outcome, list) else None
        return tuple(sorted(set(told.observation))) if isinstance(told, Observed) else ()

    def observe(self, case: Case, *, fresh: bool) -> Observed | Refused | Failure:
        """Unjudged. With `fresh` as `fresh_verdict` runs it, and else as `verdict` does."""
        worker = self._sandbox.fork() if fresh else self._warm_worker()
        try:
            mode: Mode = "public" if fresh else self._quickest
            outcome = self._run(worker, [case], mode, self.settings.timeout)
        finally:
            if fresh:
                self._sandbox.end(worker)
        return outcome[0] if isinstance(outcome, list) else outcome

    def end_warm_worker(self) -> None:
        """The next case that is not `fresh` starts another."""
        if self._worker:
            self._sandbox.end(self._worker)

    def repro_part(self, case: Case) -> str:
        return str(self._sandbox.ask("repro", case))

    def run_script(self, files: Mapping[str, bytes]) -> Failure | Array | None:
        """A reproducer's error or crash in a fresh worker, or the wrong result that it saw."""
        ending = self.observe(ScriptRun(dict(files)), fresh=True)
        return ending if isinstance(ending, Failure) else getattr(ending, "observation", None)

    def renew_if_worn(self) -> None:
        """Keeps memory and temporary files flat over a long run."""
        if self._baseline:
            self._baseline.session.renew_if_worn()
        worker = self._worker
        if worker and not worker.connection.closed and self._sandbox.is_worn(worker):
            self._sandbox.end(worker)

    @contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        outer = self.deadline
        self.deadline = min(outer, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = outer

    def _timeout_of(self, pack: Sequence[Case]) -> float:
        return self.settings.timeout * math.ceil(len(pack) / _CASES_PER_TIMEOUT)

    def _warm_worker(self) -> WorkerHandle:
        if self._worker is None or self._worker.connection.closed:
            self._worker = self._sandbox.fork(probed=self._is_probed)
        return self._worker

    def _run(
        self, worker: WorkerHandle, cases: Sequence[Case], mode: Mode, timeout: float
    ) -> Outcome:
        deadline = self.deadline
        return self._sandbox.run(worker, cases, mode=mode, timeout=timeout, deadline=deadline)

    def _described(self, ready: Ready) -> Ready:
        """With what the settings make of it."""
        environment = dict(ready.environment)
        if self.settings.no_shortcuts:
            ready = replace(ready, has_shortcuts=False)
        if self._baseline:
            require_other_code(environment, self._baseline.session.ready.environment)
            environment["baseline"] = self._baseline.name
        return replace(ready, environment=environment)

    @property
    def _quickest(self) -> Mode:
        return "public" if self.settings.no_shortcuts else "packed"

    def _each_outcome(self, cases: Sequence[Case]) -> Iterator[tuple[int, Outcome]]:
        """In order, so that a seed repeats. The cases that a crash took along are run again."""
        known: dict[int, Outcome] = {}
        with suppress(OutOfTimeError):
            for position in range(len(cases)):
                while position not in known:
                    end = min([position + self._at_once, *known])
                    outcomes = self._run_in_turn(cases[position:end])
                    known.update((position + turn, one) for turn, one in outcomes.items())
                yield position, known.pop(position)
        yield from sorted(known.items())

    def _run_in_turn(self, cases: Sequence[Case]) -> dict[int, Outcome]:
        worker, timeout = self._warm_worker(), self.settings.timeout
        outcomes = self._sandbox.run_in_turn(
            worker, cases, mode=self._quickest, timeout=timeout, deadline=self.deadline
        )
        if len(outcomes) < len(cases) or len(cases) == self._at_once:
            self._at_once = min(2 * len(outcomes), MOST_TURNS)
        return outcomes

    def _verdict(self, case: Case, way: Way) -> Verdict:
        run = self._controlled(way(self, case))
        return self._baseline.verdict(run, way) if self._baseline else run.verdict

    def _explored(self, runs: list[Run]) -> list[Verdict]:
        if self.ready.has_shortcuts:
            runs = [self._audit.reviewed(run) for run in runs]
        runs = [self._controlled(run) for run in runs]
        return self._baseline.explored(runs) if self._baseline else [run.verdict for run in runs]

    def _controlled(self, run: Run) -> Run:
        return controlled(run, self.traits.controls, lambda one: self.run_warm(one, packed=False))

    def _judge_all(self, cases: Sequence[Case], outcome: Outcome) -> list[Run]:
        results: Sequence[Any] = outcome if isinstance(outcome, list) else [outcome]
        return [
            Run(case, self._judge(case, result), getattr(result, "observation", None))
            for case, result in zip(cases, results, strict=True)
        ]

    def _judge(self, case: Case, result: Observed | Refused | Failure) -> Verdict:
        if isinstance(result, Failure):
            pattern = self.traits.refusing_aborts
            if pattern and result.kind == "crash" and re.search(pattern, result.message):
                return Verdict(unsupported=result.message)
            return Verdict((result,))
        if isinstance(result, Refused):
            return Verdict(
                unsupported=result.reason, refused_ops=result.ops, refused_at=result.stack
            )
        verdict = self.family.judge(case, result.observation, self.traits)
        return replace(verdict, passes=result.passes) if result.passes else verdict

    def close(self) -> None:
        self._sandbox.close()
        if self._baseline:
            self._baseline.session.close()
        if self._undoing:
            self._undoing.close()
        if self._worker:
            self._worker.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
