"""A run: it shares its time and its jobs among the targets, and stops when it must."""

import math
import os
import secrets
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from parityfuzz.campaign.events import Listener, Notice, Progress, ignore
from parityfuzz.campaign.jobs.messages import Request, Start, Trouble
from parityfuzz.campaign.jobs.pool import LocalPool, Pool
from parityfuzz.campaign.summary import Summary
from parityfuzz.campaign.target_findings import is_unfinished
from parityfuzz.campaign.target_queue import Assignment, TargetQueue
from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import select_targets
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus

__all__ = ["Settings", "run_campaign"]

DEFAULT_SECONDS = 60.0
_CLOSING_SECONDS = 0.5
_REPLAY_SHARE = 0.5
_TAIL_SHARE, _TAIL_SECONDS = 0.05, 30.0  # kept free of new cases, for the last reductions
_COLD_START_SECONDS = 30.0  # what it counts against a job to load a target that another has warm
_FAULTS_IN_A_ROW = 10
_JOBLESS_SECONDS = 60.0


def run_campaign(
    settings: Settings, listener: Listener = ignore, stop: threading.Event | None = None
) -> Summary:
    """Bad input raises BadInputError, before any change to the corpus. `stop` ends a run early."""
    began = time.monotonic()
    settings = _completed(settings)
    corpus = Corpus(settings.corpus)
    queues = [TargetQueue(info, settings, corpus, listener) for info in select_targets(settings)]
    campaign = _Campaign(settings, queues, listener, began)
    pool = _pool(settings)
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
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        settings = replace(settings, jobs=1 if repeatable else cores or 1)
    if settings.time is None and settings.cases is None:
        settings = replace(settings, time=DEFAULT_SECONDS)
    return replace(settings, seed=secrets.randbits(32)) if settings.seed is None else settings


def _pool(settings: Settings) -> Pool:
    if settings.scheduler:
        from parityfuzz.campaign.jobs.cluster import ClusterPool

        return ClusterPool(settings.scheduler, settings.jobs)
    return LocalPool(settings.jobs or 1)


@dataclass(frozen=True)
class _Running:
    slot: str
    queue: TargetQueue
    assignment: Assignment
    since: float


class _Campaign:
    def __init__(
        self, settings: Settings, queues: list[TargetQueue], listener: Listener, began: float
    ) -> None:
        self.summary = Summary(settings.seed, {queue.info.name: queue.counts for queue in queues})
        self._settings, self._listener, self._began = settings, listener, began
        self._queues, self._active = queues, list(queues)
        self._running: dict[Future[Any], _Running] = {}
        self._warm: set[tuple[str, str]] = set()
        self._seconds = math.inf if settings.time is None else settings.time - _CLOSING_SECONDS

    def run(self, pool: Pool, stop: threading.Event) -> None:
        try:
            self._work(pool, stop)
            for queue in self._queues:
                self.summary.postponed += queue.close(interrupted=stop.is_set())
        except OSError as error:
            self.summary.errors.append(f"cannot write to {self._settings.corpus}: {error.strerror}")
        self.summary.interrupted = stop.is_set()
        self._refresh_summary()

    def _work(self, pool: Pool, stop: threading.Event) -> None:
        had_jobs = time.monotonic()
        while not stop.is_set() and self._elapsed() < self._seconds and not self._has_enough():
            slots = pool.slots
            for slot in slots:
                if all(running.slot != slot for running in self._running.values()):
                    self._fill(pool, slot)
            if slots:
                had_jobs = time.monotonic()
                if not self._running:
                    return
            elif time.monotonic() - had_jobs > _JOBLESS_SECONDS:
                self.summary.errors.append("the cluster has lost all its workers")
                return
            else:
                stop.wait(0.1)
            for future in wait(self._running, 0.1, FIRST_COMPLETED).done:
                self._receive(self._running.pop(future), future.result())
            self._refresh_summary()
            self._listener(Progress(self.summary))

    def _fill(self, pool: Pool, slot: str) -> None:
        elapsed, seconds = self._elapsed(), self._seconds
        explore_seconds = seconds - min(seconds * _TAIL_SHARE, _TAIL_SECONDS) - elapsed
        # Nothing is written until every target has started and every entry has opened.
        starting = [queue for queue in self._active if queue.traits is None]
        for queue in starting or sorted(self._active, key=lambda queue: self._cost(queue, slot)):
            if assignment := queue.next_assignment(
                explore_seconds, elapsed < seconds * _REPLAY_SHARE
            ):
                self._submit(pool, slot, queue, assignment)
                return
        if len(self._active) == 1 and starting and (slot, starting[0].info.name) not in self._warm:
            self._submit(pool, slot, starting[0], starting[0].warm_up_assignment())

    def _submit(self, pool: Pool, slot: str, queue: TargetQueue, assignment: Assignment) -> None:
        seconds = self._seconds - self._elapsed() - _CLOSING_SECONDS
        request = Request(queue.info, self._settings, assignment.task, seconds)
        self._running[pool.submit(slot, request)] = _Running(
            slot, queue, assignment, time.monotonic()
        )
        self._warm.add((slot, queue.info.name))

    def _cost(self, queue: TargetQueue, slot: str) -> float:
        """The target with the lowest cost goes next."""
        cold = (slot, queue.info.name) not in self._warm
        return (queue.counts.seconds + cold * _COLD_START_SECONDS) / queue.weight

    def _receive(self, running: _Running, answer: Any) -> None:
        queue, assignment = running.queue, running.assignment
        if not isinstance(assignment.task, Start):
            queue.counts.seconds += time.monotonic() - running.since
        if not isinstance(answer, Trouble):
            queue.finish(assignment, answer)
            return
        queue.abandon(assignment, retry=answer.kind in ("lost", "time"))
        starting = queue.traits is None and answer.kind != "lost"
        if answer.kind == "input" or (starting and self._settings.targets):
            raise BadInputError(answer.message)
        if starting:  # a default target that this machine cannot run
            self._notice(f"left out: {answer.message}")
            self._retire(queue)
            del self.summary.targets[queue.info.name]
        elif answer.kind == "time":
            self._retire(queue)
        else:
            self._setback(queue, answer)

    def _setback(self, queue: TargetQueue, trouble: Trouble) -> None:
        queue.faults += 1
        prefix = f"parityfuzz's own error on {queue.info.name}: " * (trouble.kind == "fault")
        if trouble.kind == "target" or queue.faults >= _FAULTS_IN_A_ROW:
            self.summary.errors.append(prefix + trouble.message)
            self._retire(queue)
        else:
            self._notice(f"{prefix}{trouble.message}; the run goes on")

    def _retire(self, queue: TargetQueue) -> None:
        self._active = [other for other in self._active if other is not queue]

    def _notice(self, text: str) -> None:
        if text not in self.summary.notices:
            self.summary.notices.append(text)
            self._listener(Notice(text))

    def _has_enough(self) -> bool:
        found = sum(f.fails_the_run and not is_unfinished(f) for f in self.summary.findings)
        return self._settings.max_findings is not None and found >= self._settings.max_findings

    def _refresh_summary(self) -> None:
        self.summary.seconds = self._elapsed()
        self.summary.findings = [f for queue in self._queues for f in queue.found.findings]

    def _elapsed(self) -> float:
        return time.monotonic() - self._began
