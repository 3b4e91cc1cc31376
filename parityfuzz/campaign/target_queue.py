"""One target's part in a campaign: what to ask for next, and what each answer means."""

import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parityfuzz.campaign.events import Listener
from parityfuzz.campaign.focus import focus_of
from parityfuzz.campaign.history import History
from parityfuzz.campaign.jobs.messages import (
    Confirm,
    Explore,
    Explored,
    Reduce,
    Replay,
    Start,
    Started,
    Suspect,
    Task,
)
from parityfuzz.campaign.summary import Counts
from parityfuzz.campaign.target_findings import TargetFindings, is_unfinished
from parityfuzz.cases.verdict import Traits
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import Cause, Entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.targets.catalog import TargetInfo

_MAX_WEIGHT = 4.0  # so a barren target still gets a quarter of a fruitful one's time
_SLICE_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Assignment:
    task: Task
    on_answer: Callable[[Any], None]


class TargetQueue:
    def __init__(
        self, info: TargetInfo, settings: Settings, corpus: Corpus, listener: Listener
    ) -> None:
        self.info, self.counts = info, Counts()
        self.found = TargetFindings(corpus, info.name, listener)
        self.traits: Traits | None = None  # known once it has started
        self.faults = 0  # in a row
        self._settings = settings
        self._history = History(corpus, info.name)
        self._replays = deque(self.found.findings)
        self._suspects = deque(self._history.postponed())
        self._ready = deque(
            [Assignment(Start(tuple(f.entry for f in self._replays)), self._started)]
        )
        self._running: list[Assignment] = []
        self._next_index = 0
        self._hits: Counter[Cause] = Counter()
        self._found_at: list[float] = []  # on this target's own clock

    @property
    def weight(self) -> float:
        """Its claim on time, which fades as its last new cause recedes."""
        now = self.counts.seconds
        recent = sum(math.exp((then - now) / max(60, now / 3)) for then in self._found_at)
        return min(1 + recent, _MAX_WEIGHT)

    def next_assignment(self, explore_seconds: float, may_replay: bool) -> Assignment | None:
        """What is already found comes before looking for more."""
        assignment = self._ready.popleft() if self._ready else None
        if assignment is None and self.traits:
            assignment = self._replay_assignment() if may_replay else None
            assignment = (
                assignment
                or self._suspect_assignment()
                or self._explore_assignment(self.traits, explore_seconds)
            )
        if assignment:
            self._running.append(assignment)
        return assignment

    def warm_up_assignment(self) -> Assignment:
        """For a job that would idle while another starts the target."""
        self._running.append(Assignment(Start(()), lambda _: None))
        return self._running[-1]

    def finish(self, assignment: Assignment, answer: Any) -> None:
        self._running.remove(assignment)
        self.faults = 0
        assignment.on_answer(answer)

    def abandon(self, assignment: Assignment, *, retry: bool) -> None:
        self._running.remove(assignment)
        if retry and not isinstance(assignment.task, Explore):
            self._ready.appendleft(assignment)

    def close(self, *, interrupted: bool) -> int:
        """Keep for the next run what was not examined, and return how many failures that is."""
        open_work = [*self._running, *self._ready]
        left = [
            assignment.task.suspect
            for assignment in open_work
            if isinstance(assignment.task, Confirm)
        ]
        left += [suspect for suspect in self._suspects if not self.found.explanation(suspect)]
        # Beside known causes, an unreduced failure is likely one of them, and must wake nobody.
        may_be_known = self.found.causes and self.counts.compared and not interrupted
        doubtful = list(filter(is_unfinished, self.found.findings)) if may_be_known else []
        left = [*(Suspect.of(finding.entry) for finding in doubtful), *left]
        if self.counts.compared:
            self._history.postpone(left)
            self._history.add_coverage(self.counts)
        for finding in doubtful:
            self.found.discard(finding.path)
        self.found.announce_unfinished()
        return len(left)

    def _started(self, started: Started) -> None:
        focus_of(self._settings, self.info, started.traits, started.ops)  # refuses a wrong name
        self.traits, self.counts.ops_known = started.traits, set(started.ops)
        self.counts.setup = started.setup

    def _replay_assignment(self) -> Assignment | None:
        if not self._replays:
            return None
        finding = self._replays.popleft()
        return Assignment(Replay(finding.entry), lambda replayed: self._replayed(finding, replayed))

    def _replayed(self, before: Finding, replayed: Replayed) -> None:
        # What another release does says nothing of the state of an entry.
        finding = self.found.note_replay(before, replayed, store=self._settings.as_installed)
        if replayed.result == "differs" and finding.status != "regressed":
            self._suspects.append(Suspect.of(finding.entry, replayed.failure))
        elif (
            replayed.result == "reproduces"
            and finding.status == "known"
            and not finding.entry.reduced
        ):
            self._ready.append(self._reduce_assignment(Suspect.of(finding.entry), finding.path))

    def _explore_assignment(self, traits: Traits, seconds: float) -> Assignment | None:
        batch = math.ceil(traits.stretch / traits.pack) * traits.pack
        count = batch
        if self._settings.cases is not None:
            asked = sum(
                assignment.task.count
                for assignment in self._running
                if isinstance(assignment.task, Explore)
            )
            count = min(batch, self._settings.cases - self.counts.cases - asked)
        if count <= 0 or seconds <= 0:
            return None
        if self._settings.time is not None:
            seconds = min(seconds, _SLICE_SECONDS)
        task = Explore(self._next_index, count, self.found.causes, seconds)
        self._next_index += batch
        return Assignment(task, lambda explored: self._explored(task, explored))

    def _explored(self, task: Explore, explored: Explored) -> None:
        self.counts += explored.counts
        # Small cases first: they reduce fastest, and may explain the others.
        self._suspects.extend(sorted(explored.suspects, key=lambda suspect: len(suspect.facts)))
        if explored.counts.compared and not self._settings.guided:
            self._history.note_batch(
                self._settings.seed or 0, task.first, task.count, explored.plan
            )

    def _suspect_assignment(self) -> Assignment | None:
        examining = {
            assignment.task.suspect.failure.signature
            for assignment in self._running
            if isinstance(assignment.task, (Confirm, Reduce))
        }
        for suspect in list(self._suspects):
            if suspect.failure.signature in examining and len(self._suspects) < 4:
                continue  # its twin may be under reduction right now
            self._suspects.remove(suspect)
            cause = self.found.explanation(suspect)
            if cause is None:
                return Assignment(Confirm(suspect), self._confirmed)
            # It may still hold another bug, so reduce a share that falls as they add up.
            self._hits[cause] += 1
            if math.isqrt(self._hits[cause]) ** 2 == self._hits[cause]:
                return self._reduce_assignment(suspect, None)
        return None

    def _confirmed(self, entry: Entry | None) -> None:
        if entry is None or entry.state == "flaky":
            self.counts.unconfirmed += 1
        finding = entry and self.found.add(entry)
        if finding and is_unfinished(finding):
            self._ready.appendleft(self._reduce_assignment(Suspect.of(finding.entry), finding.path))

    def _reduce_assignment(self, suspect: Suspect, saved: Path | None) -> Assignment:
        return Assignment(
            Reduce(suspect, self.found.causes), lambda entry: self._reduced(entry, saved)
        )

    def _reduced(self, entry: Entry | None, saved: Path | None) -> None:
        if entry is None and saved:
            self.found.discard(saved)
        if entry and self.found.add(entry, saved):
            self._found_at.append(self.counts.seconds)
