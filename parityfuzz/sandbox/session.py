"""One target with its family: cases in, verdicts out."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Failure, Verdict
from parityfuzz.sandbox.fork_server import (
    Outcome,
    OutOfTimeError,
    Sandbox,
    TargetError,
    WorkerHandle,
)
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.worker.loop import Mode, Observed, Refused

_CASES_PER_TIMEOUT = 4  # in a pack, which is far cheaper than its cases one by one
_MOMENT_SECONDS = 0.05


class Session:
    def __init__(self, target: str | TargetInfo, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.info = require_installed(target, settings)
        self.deadline = math.inf  # on the monotonic clock; past it, running raises OutOfTimeError
        self._worker: WorkerHandle | None = None
        self._guide: WorkerHandle | None = None
        self._offered: bytes | None = None
        self._sandbox = Sandbox(self.info, settings)
        try:
            # Imported here, so that the family's framework loads while the target's does.
            from parityfuzz.families import load_family

            self.family = load_family(self.info.family)
            self.ready = self._sandbox.ready()
            if settings.guided:
                self._sandbox.ask("instrument")
        except BaseException:
            self.close()
            raise
        self.traits = self.ready.traits
        if settings.precision is not None:
            precision = replace(self.traits.precision, relative=settings.precision)
            self.traits = replace(self.traits, precision=precision)

    def verdict(self, case: Case, *, packed: bool = True) -> Verdict:
        """In the warm worker, and unless `packed` is off, by the target's fast path."""
        outcome = self._run(
            self._warm_worker(), [case], "packed" if packed else "plain", self.settings.timeout
        )
        return self._judge_all([case], outcome)[0]

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        """Run a pack. One that fails as a whole is split until the guilty cases stand alone."""
        timeout = self.settings.timeout * math.ceil(len(cases) / _CASES_PER_TIMEOUT)
        outcome = self._run(self._warm_worker(), cases, "packed", timeout)
        if isinstance(outcome, list) or len(cases) == 1:
            return self._judge_all(cases, outcome)
        half = len(cases) // 2
        return self.verdicts(cases[:half]) + self.verdicts(cases[half:])

    def each_verdict(self, cases: Sequence[Case]) -> Iterator[Verdict]:
        """Run the cases one by one, and judge those of a moment together, while caches are warm."""
        waiting: list[tuple[Case, Outcome]] = []
        due = 0.0
        for case in cases:
            if not waiting:
                due = time.monotonic() + _MOMENT_SECONDS
            try:
                outcome = self._run(self._warm_worker(), [case], "packed", self.settings.timeout)
            except OutOfTimeError:
                break
            waiting.append((case, outcome))
            if time.monotonic() > due:
                yield from [self._judge_all([one], outcome)[0] for one, outcome in waiting]
                waiting = []
        yield from [self._judge_all([one], outcome)[0] for one, outcome in waiting]

    def plain_verdict(self, case: Case, patience: float = 1) -> Verdict:
        """By the target's public API, in a process that has run nothing else."""
        worker = self._sandbox.fork()
        try:
            outcome = self._run(worker, [case], "plain", self.settings.timeout * patience)
        finally:
            self._sandbox.end(worker)
        verdict = self._judge_all([case], outcome)[0]
        if verdict.failures and self.info.is_adapter:  # this takes a second, and only entries ask
            self.ready = self._sandbox.ask("describe_imports")
        return verdict

    def guided_input(self, inputs: Path) -> bytes:
        """libFuzzer's next input. Its case goes to `guided_verdicts`."""
        if self._guide is None or self._guide.connection.closed:
            self._guide, self._offered = self._sandbox.fork(inputs), None
        if self._offered is None:
            try:
                self._offered = self._guide.connection.recv()
            except (EOFError, OSError):
                ending = self._sandbox.end(self._guide)
                raise TargetError(f"libFuzzer ended with {ending} on {self.info.name}") from None
        return self._offered

    def guided_verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        """Run the offered input's case, or with none pass the input over."""
        if self._guide is None:
            raise RuntimeError("call guided_input first")
        outcome = self._run(self._guide, cases, "packed", self.settings.timeout)
        self._offered = None
        return self._judge_all(cases, outcome)

    def lowered_ops(self, case: Case) -> tuple[str, ...]:
        """Empty where the target cannot tell, or fails on the way."""
        outcome = self._run(self._warm_worker(), [case], "lowered ops", self.settings.timeout)
        told = outcome[0] if isinstance(outcome, list) else None
        return tuple(sorted(set(told.observation))) if isinstance(told, Observed) else ()

    def repro_part(self, case: Case) -> str:
        return str(self._sandbox.ask("repro", case))

    def renew_if_worn(self) -> None:
        """Keeps memory and temporary files flat over a long run."""
        workers = [w for w in (self._worker, self._guide) if w and not w.connection.closed]
        if any(self._sandbox.is_worn(worker) for worker in workers):
            for worker in workers:
                self._sandbox.end(worker)

    @contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        outer = self.deadline
        self.deadline = min(outer, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = outer

    def _warm_worker(self) -> WorkerHandle:
        if self._worker is None or self._worker.connection.closed:
            self._worker = self._sandbox.fork()
        return self._worker

    def _run(
        self, worker: WorkerHandle, cases: Sequence[Case], mode: Mode, timeout: float
    ) -> Outcome:
        deadline = self.deadline
        return self._sandbox.run(worker, cases, mode=mode, timeout=timeout, deadline=deadline)

    def _judge_all(self, cases: Sequence[Case], outcome: Outcome) -> list[Verdict]:
        results: Sequence[Any] = outcome if isinstance(outcome, list) else [outcome]
        return [self._judge(case, result) for case, result in zip(cases, results, strict=True)]

    def _judge(self, case: Case, result: Observed | Refused | Failure) -> Verdict:
        if isinstance(result, Failure):
            return Verdict((result,))
        if isinstance(result, Refused):
            return Verdict(unsupported=result.reason, refused_ops=result.ops)
        return self.family.judge(case, result.observation, self.traits)

    def close(self) -> None:
        self._sandbox.close()
        for worker in filter(None, (self._worker, self._guide)):
            worker.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
