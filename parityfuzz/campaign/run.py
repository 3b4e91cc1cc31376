"""A run: it shares its time and its jobs among the targets, and stops when it must."""

import contextlib
import math
import secrets
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from parityfuzz.campaign import focus
from parityfuzz.campaign.baseline_runs import baseline_doubts, on_an_empty_corpus
from parityfuzz.campaign.events import Listener, Notice, Progress, ignore
from parityfuzz.campaign.jobs.cluster import ClusterPool, worker_of
from parityfuzz.campaign.jobs.cores import usable_cores
from parityfuzz.campaign.jobs.messages import Reduce, Request, Start, Trouble
from parityfuzz.campaign.jobs.pool import LocalPool, Pool
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.campaign.target_findings import is_unfinished
from parityfuzz.campaign.target_queue import Assignment, TargetQueue
from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import select_targets
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus, Finding

__all__ = ["Settings", "run_campaign"]

DEFAULT_SECONDS = 60.0
_CLOSING_SECONDS = 0.5
_TAIL_SHARE, _TAIL_SECONDS = 0.05, 30.0  # for the last reductions, and else for replays
_LONGEST_TAIL_SHARE = 0.15  # where most reductions have been slow
_LAST_CASE_SECONDS = 1.0  # the tail of a target on which nothing fails
_COLD_START_SECONDS = 30.0  # what it counts against a job to load a target that another has warm
_FAULTS_IN_A_ROW = 10
_JOBLESS_SECONDS = 60.0


def run_campaign(
    settings: Settings, listener: Listener = ignore, stop: threading.Event | None = None
) -> Summary:
    """Bad settings raise BadInputError; later trouble is in the summary. `stop` ends it early."""
    began = time.monotonic()
    settings = on_an_empty_corpus(_completed(settings))
    campaign = _Campaign(settings, listener, began)
    pool: Pool = (
        ClusterPool(settings.scheduler) if settings.scheduler else LocalPool(settings.jobs or 1)
    )
    try:
        campaign.run(pool, stop or threading.Event())
    finally:
        pool.close()
    return campaign.summary


def _completed(settings: Settings) -> Settings:
    if settings.guided and settings.scheduler:
        raise BadInputError("--guided keeps its inputs in the corpus, so it cannot use --scheduler")
    if settings.release and len(settings.targets) != 1:
        raise BadInputError("--release needs exactly one target")
    if settings.jobs is None and not settings.scheduler:
        # What several jobs learn depends on who ends first, so a repeatable run takes one.
        repeatable = settings.seed is not None and settings.cases is not None
        settings = replace(settings, jobs=1 if repeatable else usable_cores())
    if settings.time is None and settings.cases is None:
        settings = replace(settings, time=DEFAULT_SECONDS)
    return replace(settings, seed=secrets.randbits(32)) if settings.seed is None else settings


def _named(finding: Finding, target: str) -> Finding:
    """An entry names its adapter from the project, and a summary names it as the user did."""
    return replace(finding, entry=replace(finding.entry, target=target))


@dataclass(frozen=True)
class _Running:
    slot: str
    queue: TargetQueue
    assignment: Assignment
    since: float


class _Campaign:
    def __init__(self, settings: Settings, listener: Listener, began: float) -> None:
        self.summary = Summary(settings.seed)
        self._settings, self._listener, self._began = settings, listener, began
        self._queues = list(self._open_queues())
        self._active = list(self._queues)
        self._is_aborted = False
        self._unfit: dict[tuple[str, str], str] = {}  # why, by a cluster's worker and target
        self._running: dict[Future[Any], _Running] = {}
        self._reduction_seconds: list[float] = []
        self._warm: set[tuple[str, str]] = set()
        self._seconds = math.inf if settings.time is None else settings.time - _CLOSING_SECONDS

    def _open_queues(self) -> Iterator[TargetQueue]:
        """A target with a damaged entry does not run, or it would report that cause as new."""
        corpus = Corpus(self._settings.corpus)
        for info in select_targets(self._settings):
            if not self._settings.targets and not focus.suits(self._settings, info):
                continue
            if errors := corpus.read(info.name)[1]:
                self.summary.targets[info.name] = Counts()
                self.summary.errors += [f"{info.name} was not run: {error}" for error in errors]
            else:
                queue = TargetQueue(info, self._settings, corpus, self._listener)
                self.summary.targets[info.name] = queue.counts
                yield queue

    def run(self, pool: Pool, stop: threading.Event) -> None:
        with self._writing():
            self._work(pool, stop)
        self.summary.interrupted = stop.is_set()
        for queue in self._queues:
            with self._writing():
                queue.close(self.summary)
        self.summary.doubts += baseline_doubts(self.summary)
        for text in focus.missed_ops(self._settings, self.summary):
            self._notice(text)
        self._refresh_summary()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"cannot write to {self._settings.corpus}: {error.strerror}"
            self.summary.errors += [message] * (message not in self.summary.errors)

    def _work(self, pool: Pool, stop: threading.Event) -> None:
        had_jobs = time.monotonic()
        while not stop.is_set() and self._elapsed() < self._seconds and not self._has_enough():
            slots = pool.slots
            self._drop_what_no_worker_starts(slots)
            for slot in slots:
                busy = [running.slot for running in self._running.values()]
                if slot not in busy and len(busy) < (self._settings.jobs or math.inf):
                    self._fill(pool, slot)
            if slots:
                had_jobs = time.monotonic()
                if not self._running or self._is_aborted:
                    return
            elif time.monotonic() - had_jobs > _JOBLESS_SECONDS:
                self.summary.errors.append("the cluster has lost all its workers")
                return
            else:
                stop.wait(0.1)
            doing = {queue.info.name: queue.activity for queue in self._active}
            self._listener(Progress(self.summary, doing))
            for future in wait(self._running, 0.1, FIRST_COMPLETED).done:
                self._receive(self._running.pop(future), future.result())
            self._refresh_summary()

    def _fill(self, pool: Pool, slot: str) -> None:
        elapsed, seconds = self._elapsed(), self._seconds
        tail = max(
            min(seconds * _TAIL_SHARE, _TAIL_SECONDS),
            min(
                2 * statistics.median(self._reduction_seconds or [0.0]),
                seconds * _LONGEST_TAIL_SHARE,
            ),
        )
        # Nothing is written until every target has started and every entry has opened.
        starting = [queue for queue in self._active if queue.traits is None]
        wanted = starting or sorted(self._active, key=lambda queue: self._cost(queue, slot))
        wanted = [q for q in wanted if (worker_of(slot), q.info.name) not in self._unfit]
        if elapsed > seconds - tail:  # or replays on one target would take another's last seconds
            wanted.sort(key=lambda queue: not queue.has_work_waiting)
        for queue in wanted:
            kept_free = tail if queue.expects_failures else min(tail, _LAST_CASE_SECONDS)
            if assignment := queue.next_assignment(seconds - elapsed - kept_free):
                self._submit(pool, slot, queue, assignment)
                return
        if (
            len(self._active) == 1
            and starting
            and wanted
            and (slot, wanted[0].info.name) not in self._warm
        ):
            self._submit(pool, slot, wanted[0], wanted[0].warm_up_assignment())

    def _submit(self, pool: Pool, slot: str, queue: TargetQueue, assignment: Assignment) -> None:
        seconds = self._seconds - self._elapsed() - _CLOSING_SECONDS
        request = Request(queue.info, self._settings, assignment.task, seconds)
        self._running[pool.submit(slot, request)] = _Running(
            slot, queue, assignment, time.monotonic()
        )
        self._warm.add((slot, queue.info.name))

    def _cost(self, queue: TargetQueue, slot: str) -> tuple[bool, float]:
        """The lowest goes next. Each target judges a case before any gets more time."""
        cold = (slot, queue.info.name) not in self._warm
        cost = (queue.counts.seconds + cold * _COLD_START_SECONDS) / queue.weight
        return not queue.is_opening, cost

    def _receive(self, running: _Running, answer: Any) -> None:
        queue, assignment = running.queue, running.assignment
        if not isinstance(assignment.task, Start):
            queue.spent(assignment, time.monotonic() - running.since)
        if isinstance(assignment.task, Reduce):
            self._reduction_seconds.append(time.monotonic() - running.since)
        if not isinstance(answer, Trouble):
            queue.finish(assignment, answer)
            if queue.counts.compared:
                self.summary.first_judged.setdefault(queue.info.name, self._elapsed())
            return
        queue.abandon(assignment, retry=answer.kind in ("lost", "unfit", "time"))
        if answer.kind == "unfit":
            worker = worker_of(running.slot)
            self._unfit[worker, queue.info.name] = answer.message
            self._notice(f"the worker {worker} is left out of {queue.info.name}: {answer.message}")
        elif answer.kind == "input":
            self._give_up(queue, f"{queue.info.name} was not run: {answer.message}")
        elif queue.traits is None and answer.kind != "lost":
            self._cannot_start(queue, answer.message)
        elif answer.kind == "time":
            self._retire(queue)
        else:
            self._setback(queue, answer)

    def _drop_what_no_worker_starts(self, slots: list[str]) -> None:
        for queue in self._active if slots else ():
            reasons = [self._unfit.get((worker_of(slot), queue.info.name)) for slot in slots]
            if None not in reasons:
                message = f"no worker can start {queue.info.name}: {reasons[0]}"
                (self._give_up if queue.traits else self._cannot_start)(queue, message)

    def _cannot_start(self, queue: TargetQueue, message: str) -> None:
        if self._settings.targets:  # likely a mistake in the command, so say it now, not in an hour
            self._give_up(queue, message)
            self._active, self._is_aborted = [], True
        else:  # a default target that this machine cannot run
            self._notice(f"left out: {message}")
            self._retire(queue)
            self.summary.targets.pop(queue.info.name, None)

    def _give_up(self, queue: TargetQueue, error: str) -> None:
        if error not in self.summary.errors:
            self.summary.errors.append(error)
        self._retire(queue)

    def _setback(self, queue: TargetQueue, trouble: Trouble) -> None:
        queue.faults += 1
        prefix = f"parityfuzz's own error on {queue.info.name}: " * (trouble.kind == "fault")
        if trouble.kind == "target" or queue.faults >= _FAULTS_IN_A_ROW:
            self._give_up(queue, prefix + trouble.message)
        else:
            self._notice(f"{prefix}{trouble.message}; the run goes on")

    def _retire(self, queue: TargetQueue) -> None:
        self._active = [other for other in self._active if other is not queue]

    def _notice(self, text: str) -> None:
        if text not in self.summary.notices:
            self.summary.notices.append(text)
            self._listener(Notice(text))

    def _has_enough(self) -> bool:
        if not any(counts.cases for counts in self.summary.targets.values()):
            return False  # what it has is a killed run's
        found = sum(f.fails_the_run and not is_unfinished(f) for f in self.summary.findings)
        return self._settings.max_findings is not None and found >= self._settings.max_findings

    def _refresh_summary(self) -> None:
        self.summary.seconds = self._elapsed()
        self.summary.findings = [
            _named(finding, queue.info.name)
            for queue in self._queues
            for finding in queue.found.findings
        ]

    def _elapsed(self) -> float:
        return time.monotonic() - self._began
