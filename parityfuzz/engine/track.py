"""One target's part in a campaign: what to ask for next, and what each answer means."""

import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parityfuzz.cases.verdict import Traits
from parityfuzz.engine.corpus import Corpus, Finding
from parityfuzz.engine.entry import Cause, Entry
from parityfuzz.engine.events import Listener
from parityfuzz.engine.history import History
from parityfuzz.engine.ledger import Ledger, is_unfinished
from parityfuzz.engine.messages import (
    Confirm,
    Explore,
    Explored,
    Reduce,
    Replay,
    Replayed,
    Start,
    Started,
    Suspect,
    Task,
)
from parityfuzz.engine.settings import Settings
from parityfuzz.engine.tally import Tally
from parityfuzz.targets.catalog import TargetInfo

_MAX_WEIGHT = 4.0  # so a barren target still gets a quarter of a fruitful one's time
_SLICE_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Job:
    task: Task
    on_answer: Callable[[Any], None]


class Track:
    def __init__(
        self, info: TargetInfo, settings: Settings, corpus: Corpus, listener: Listener
    ) -> None:
        self.info, self.tally = info, Tally()
        self.ledger = Ledger(corpus, info.name, listener)
        self.traits: Traits | None = None  # known once it has started
        self.faults = 0  # in a row
        self._settings = settings
        self._history = History(corpus, info.name)
        self._replays = deque(self.ledger.findings)
        self._suspects = deque(self._history.postponed())
        self._ready = deque([Job(Start(tuple(f.entry for f in self._replays)), self._started)])
        self._running: list[Job] = []
        self._next_index = 0
        self._hits: Counter[Cause] = Counter()
        self._found_at: list[float] = []  # on this target's own clock

    @property
    def weight(self) -> float:
        """Its claim on time, which fades as its last new cause recedes."""
        now = self.tally.seconds
        recent = sum(math.exp((then - now) / max(60, now / 3)) for then in self._found_at)
        return min(1 + recent, _MAX_WEIGHT)

    def next_job(self, explore_seconds: float, may_replay: bool) -> Job | None:
        """What is already found comes before looking for more."""
        job = self._ready.popleft() if self._ready else None
        if job is None and self.traits:
            job = self._replay_job() if may_replay else None
            job = job or self._suspect_job() or self._explore_job(self.traits, explore_seconds)
        if job:
            self._running.append(job)
        return job

    def warm_up_job(self) -> Job:
        """For a lane that would idle while another starts the target."""
        self._running.append(Job(Start(()), lambda _: None))
        return self._running[-1]

    def finish(self, job: Job, answer: Any) -> None:
        self._running.remove(job)
        self.faults = 0
        job.on_answer(answer)

    def abandon(self, job: Job, *, retry: bool) -> None:
        self._running.remove(job)
        if retry and not isinstance(job.task, Explore):
            self._ready.appendleft(job)

    def close(self, *, interrupted: bool) -> int:
        """Keep for the next run what was not examined, and return how many failures that is."""
        jobs = [*self._running, *self._ready]
        left = [job.task.suspect for job in jobs if isinstance(job.task, Confirm)]
        left += [suspect for suspect in self._suspects if not self.ledger.explanation(suspect)]
        # Beside known causes, an unreduced failure is likely one of them, and must wake nobody.
        may_be_known = self.ledger.causes and self.tally.compared and not interrupted
        doubtful = list(filter(is_unfinished, self.ledger.findings)) if may_be_known else []
        left = [*(Suspect.of(finding.entry) for finding in doubtful), *left]
        if self.tally.compared:
            self._history.postpone(left)
            self._history.add_coverage(self.tally)
        for finding in doubtful:
            self.ledger.discard(finding.path)
        self.ledger.announce_unfinished()
        return len(left)

    def _started(self, started: Started) -> None:
        self.traits, self.tally.ops_known = started.traits, set(started.ops)
        self.tally.setup = started.setup

    def _replay_job(self) -> Job | None:
        if not self._replays:
            return None
        finding = self._replays.popleft()
        return Job(Replay(finding.entry), lambda replayed: self._replayed(finding, replayed))

    def _replayed(self, before: Finding, replayed: Replayed) -> None:
        # What another release does says nothing of the state of an entry.
        finding = self.ledger.note_replay(before, replayed, store=not self._settings.release)
        if replayed.result == "differs" and finding.status != "regressed":
            self._suspects.append(Suspect.of(finding.entry, replayed.failure))
        elif (
            replayed.result == "reproduces"
            and finding.status == "known"
            and not finding.entry.reduced
        ):
            self._ready.append(self._reduce_job(Suspect.of(finding.entry), finding.path))

    def _explore_job(self, traits: Traits, seconds: float) -> Job | None:
        stretch = math.ceil(traits.stretch / traits.pack) * traits.pack
        count = stretch
        if self._settings.cases is not None:
            asked = sum(job.task.count for job in self._running if isinstance(job.task, Explore))
            count = min(stretch, self._settings.cases - self.tally.cases - asked)
        if count <= 0 or seconds <= 0:
            return None
        if self._settings.time is not None:
            seconds = min(seconds, _SLICE_SECONDS)
        task = Explore(self._next_index, count, self.ledger.causes, seconds)
        self._next_index += stretch
        return Job(task, lambda explored: self._explored(task, explored))

    def _explored(self, task: Explore, explored: Explored) -> None:
        self.tally += explored.tally
        # Small cases first: they reduce fastest, and may explain the others.
        self._suspects.extend(sorted(explored.suspects, key=lambda suspect: len(suspect.facts)))
        if explored.tally.compared and not self._settings.guided:
            self._history.note_stretch(
                self._settings.seed or 0, task.first, task.count, explored.plan
            )

    def _suspect_job(self) -> Job | None:
        examining = {
            job.task.suspect.failure.signature
            for job in self._running
            if isinstance(job.task, (Confirm, Reduce))
        }
        for suspect in list(self._suspects):
            if suspect.failure.signature in examining and len(self._suspects) < 4:
                continue  # its twin may be under reduction right now
            self._suspects.remove(suspect)
            cause = self.ledger.explanation(suspect)
            if cause is None:
                return Job(Confirm(suspect), self._confirmed)
            # It may still hold another bug, so reduce a share that falls as they add up.
            self._hits[cause] += 1
            if math.isqrt(self._hits[cause]) ** 2 == self._hits[cause]:
                return self._reduce_job(suspect, None)
        return None

    def _confirmed(self, entry: Entry | None) -> None:
        if entry is None or entry.state == "flaky":
            self.tally.unconfirmed += 1
        finding = entry and self.ledger.add(entry)
        if finding and is_unfinished(finding):
            self._ready.appendleft(self._reduce_job(Suspect.of(finding.entry), finding.path))

    def _reduce_job(self, suspect: Suspect, saved: Path | None) -> Job:
        return Job(Reduce(suspect, self.ledger.causes), lambda entry: self._reduced(entry, saved))

    def _reduced(self, entry: Entry | None, saved: Path | None) -> None:
        if entry is None and saved:
            self.ledger.discard(saved)
        if entry and self.ledger.add(entry, saved):
            self._found_at.append(self.tally.seconds)
