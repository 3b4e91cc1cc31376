"""One target's part in a campaign: what to ask for next, and what each answer means."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parityfuzz.campaign.batches import Batches
from parityfuzz.campaign.events import WAITING, Listener
from parityfuzz.campaign.focus import focus_of
from parityfuzz.campaign.history import History
from parityfuzz.campaign.jobs.messages import (
    Confirm,
    Examined,
    Explore,
    Explored,
    Recheck,
    Reduce,
    Replay,
    Start,
    Started,
    Study,
    Suspect,
    Task,
)
from parityfuzz.campaign.lost_cases import LostCases
from parityfuzz.campaign.replay_queue import ReplayQueue
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.campaign.target_findings import TargetFindings, is_unfinished
from parityfuzz.cases.verdict import Traits
from parityfuzz.settings import Settings
from parityfuzz.store.cache import Cache
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.units import counted

_MAX_WEIGHT = 4.0  # so a barren target still gets a quarter of a fruitful one's time
_SLICE_SECONDS = 10.0
_FIRST_BATCHES = (1, 2, 4, 8)  # cases, until one is judged: a user should soon see that it works


@dataclass(frozen=True, eq=False)
class Assignment:
    task: Task
    on_answer: Callable[[Any], None]


class TargetQueue:
    def __init__(
        self, info: TargetInfo, settings: Settings, corpus: Corpus, listener: Listener
    ) -> None:
        self.info, self.counts = info, Counts()
        # What another release or a checkout does says nothing of the state of an entry.
        self.found = TargetFindings(corpus, info, listener, stores=settings.as_installed)
        self.traits: Traits | None = None  # known once it has started
        self._batches: Batches | None = None  # likewise
        self.faults = 0  # in a row
        self._settings, self._corpus = settings, corpus
        self._history = History(corpus, info.name)
        self._lost = LostCases(Cache(corpus, info.name), settings)
        self._replays = ReplayQueue(self.found.findings, self._history, settings)
        self._stored_before = frozenset(self._replays.unreplayed)
        self._suspects = deque(self._history.postponed())
        entries = tuple(finding.entry for finding in self.found.findings)
        self._ready = deque([Assignment(Start(entries), self._started)])
        self._running: list[Assignment] = []
        self._undecided: Counter[str] = Counter()
        self._found_at: list[float] = []  # on this target's own clock

    @property
    def weight(self) -> float:
        """Its claim on time, which fades as its last new cause recedes."""
        now = self.counts.seconds
        recent = sum(math.exp((then - now) / max(60, now / 3)) for then in self._found_at)
        return min(1 + recent, _MAX_WEIGHT)

    @property
    def is_opening(self) -> bool:
        """Until it has judged a case, or has been seen to refuse the first few."""
        begun = self._batches.begun if self._batches else 0
        return not self.counts.compared and begun < len(_FIRST_BATCHES)

    @property
    def activity(self) -> str:
        """What its jobs are doing, other than running new cases."""
        total, left = self._replays.total, len(self._replays.unreplayed)
        words = {
            Start: "starting",
            Replay: f"replaying the corpus ({total - left} of {total} done)",
            Recheck: "trying cases that passed in the last run",
            Confirm: "confirming a failure",
            Reduce: "reducing a failure",
            Study: "studying an entry",
        }
        doing = (words.get(type(assignment.task)) for assignment in self._running)
        return ", ".join(dict.fromkeys(filter(None, doing))) or WAITING * (self.traits is None)

    @property
    def expects_failures(self) -> bool:
        """Then a run keeps its last seconds free of new cases, to examine what they have shown."""
        return bool(self.counts.failed or self.found.known())

    @property
    def has_work_waiting(self) -> bool:
        return bool(self._ready or self._suspects)

    def next_assignment(self, explore_seconds: float) -> Assignment | None:
        """After a first case, what is already found comes before looking for more."""
        assignment = self._ready.popleft() if self._ready else None
        if assignment is None and self._batches:
            assignment = self._next_work(self._batches, explore_seconds)
        if assignment:
            self._running.append(assignment)
        return assignment

    def _next_work(self, batches: Batches, seconds: float) -> Assignment | None:
        if self.is_opening and (first := self._explore_assignment(batches, seconds)):
            return first
        is_replaying = seconds > 0 and self._replays.has_its_turn(self.counts.seconds)
        return (
            (self._replay_assignment() if is_replaying else None)
            or self._suspect_assignment()
            or self._explore_assignment(batches, seconds)
            or self._replay_assignment()
        )

    def spent(self, assignment: Assignment, seconds: float) -> None:
        self.counts.seconds += seconds
        if isinstance(assignment.task, Replay):
            self._replays.spent(seconds)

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
        elif isinstance(assignment.task, Confirm):
            self._undecided[f"{assignment.task.suspect.failure.symptom}, on an error of ours"] += 1

    def close(self, summary: Summary) -> None:
        """Keep for the next run what was not examined, and say what the run leaves open."""
        tasks = [assignment.task for assignment in (*self._running, *self._ready)]
        left = [*(task.suspect for task in tasks if isinstance(task, Confirm)), *self._suspects]
        # Beside known causes, an unreduced failure may be one of them, so it gets no entry yet.
        may_be_known = self.found.known() and self.counts.compared and not summary.interrupted
        unfinished = filter(is_unfinished, self.found.findings) if may_be_known else ()
        newcomers = [finding for finding in unfinished if finding.path not in self._stored_before]
        waiting = [*(Suspect.of(finding.entry) for finding in newcomers), *left]
        if self.counts.compared:
            if self._history.postpone(waiting):  # or else they stay entries
                left = waiting
                for finding in newcomers:
                    self.found.discard(finding.path)
            self._history.add_coverage(self.counts, self.found.findings)
            if self._batches:
                self._batches.save()
            summary.once_reported.append(lambda: self._lost.save(self.counts))
        summary.errors += self.found.errors
        self.found.announce_unfinished()
        summary.doubts += (f"{self.info.name}: {doubt}" for doubt in self._doubts(left))
        if self.traits:
            self._report_unreplayed(summary)

    def _doubts(self, left: list[Suspect]) -> Iterator[str]:
        if left:
            yield (
                f"time ran out with {counted(len(left), 'failure')} still to examine "
                f"({left[0].failure.kind}: {left[0].failure.symptom}). The next run starts there"
            )
        for reason, count in self._undecided.most_common(3):
            yield f"{counted(count, 'failure')} could not be confirmed: {reason}"
        for finding in self.found.findings:
            if finding.status == "flaky" and finding.entry.unreported and not finding.entry.muted:
                yield f"a new failure shows only at times: {finding.path}"
        yield from self._lost.doubts()
        if self.counts.diff:
            yield from self.counts.diff.doubts()
        if self.counts.known and self.counts.compared == self.counts.failed:
            yield "no case passed, so the known causes may hide any other"

    def _report_unreplayed(self, summary: Summary) -> None:
        unreplayed = [f for f in self.found.findings if f.path in self._replays.unreplayed]
        for finding in unreplayed:
            self.found.note_unreplayed(finding.path)
        if left := list(filter(self._replays.is_due, unreplayed)):
            text = f"no time was left to replay {counted(len(left), 'entry', 'entries')}"
            summary.notices.append(f"{self.info.name}: {text}. The next run starts there")
        if fixed := sum(finding.status == "fixed" and not finding.entry.muted for finding in left):
            summary.doubts.append(
                f"{self.info.name}: {counted(fixed, 'fixed entry', 'fixed entries')} may fail "
                "again, and no time was left to see: give it more --time"
            )
        self._replays.save()

    def _started(self, started: Started) -> None:
        focus_of(self._settings, self.info, started.traits, started.ops)  # refuses a wrong name
        self.traits, self.counts.ops_known = started.traits, set(started.ops)
        self.counts.setup, self.counts.diff = started.setup, started.diff
        self._replays.note_setup(self.info, started.setup)
        self._batches = Batches(
            self.info, started.traits, started.setup, self._settings, self._corpus
        )

    def _replay_assignment(self) -> Assignment | None:
        if not (finding := self._replays.next()):
            return None
        task = Replay(finding.entry, with_variants=True)
        return Assignment(task, lambda replayed: self._replayed(finding, replayed))

    def _replayed(self, before: Finding, replayed: Replayed) -> None:
        self._replays.note_replayed(before)
        entry, path = self.found.note_replay(before.path, replayed).entry, before.path
        if replayed.result == "differs":
            self._suspects.append(Suspect.of(entry, replayed.failure))
        elif replayed.other_case and replayed.failure and self._settings.as_installed:
            suspect = Suspect(*replayed.other_case, replayed.failure, entry.origin)
            self._find_successor(path, Reduce(suspect, self.found.known(but=path)))
        elif replayed.result == "reproduces" and before.entry.state == "open":
            if not entry.reduced:
                self._ready.append(self._reduce_assignment(Suspect.of(entry), path))
            elif not entry.studied and entry.failure.kind != "hang":
                self._ready.append(Assignment(Study(entry, self.found.known()), self._studied))

    def _find_successor(self, path: Path, task: Reduce) -> None:
        def on_answer(done: Examined) -> None:
            if done.entry:
                self.found.replace_case(path, done.entry)
            elif task.known:  # it slid onto another cause, and would be reported every night
                self._find_successor(path, Reduce(task.suspect, ()))

        self._ready.append(Assignment(task, on_answer))

    def _explore_assignment(self, batches: Batches, seconds: float) -> Assignment | None:
        count = batches.size
        if self._settings.cases is not None:
            asked = sum(
                assignment.task.count
                for assignment in self._running
                if isinstance(assignment.task, Explore)
            )
            count = min(count, self._settings.cases - self.counts.cases - asked)
        if count <= 0 or seconds <= 0:
            return None
        if self._settings.time is not None:
            seconds = min(seconds, _SLICE_SECONDS)
            count = min(count, _FIRST_BATCHES[batches.begun]) if self.is_opening else count
        fired, known = self.counts.passes_fired, self.found.known()
        task = batches.begin(count, seconds, known, fired, self._lost.wanted)
        return Assignment(task, lambda explored: self._explored(batches, task, explored))

    def _explored(self, batches: Batches, task: Explore, explored: Explored) -> None:
        self.counts += explored.counts
        batches.note(task, explored)
        self._lost.offer(explored.passed)
        if cases := self._lost.to_recheck(self.counts):
            self._ready.append(Assignment(Recheck(cases, _SLICE_SECONDS), self._lost.note_recheck))
        # Small cases first: they reduce fastest, and may explain the others.
        self._suspects.extend(
            sorted(explored.suspects, key=lambda suspect: len(str(suspect.stored_case)))
        )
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
            return Assignment(Confirm(suspect, self.found.known()), self._confirmed)
        return None

    def _confirmed(self, examined: Examined) -> None:
        entry = examined.entry
        self.counts += Counts(diff=examined.diff)
        if examined.undecided:
            self._undecided[examined.undecided] += 1
        elif examined.is_known:
            self.counts.known += 1
        elif entry is None or entry.state == "flaky":
            self.counts.unconfirmed += 1
        finding = entry and self.found.add(entry)
        if finding and is_unfinished(finding):
            self._ready.appendleft(self._reduce_assignment(Suspect.of(finding.entry), finding.path))

    def _reduce_assignment(self, suspect: Suspect, saved: Path) -> Assignment:
        task = Reduce(suspect, self.found.known(), self.found.unstudied())
        return Assignment(task, lambda examined: self._reduced(examined, saved))

    def _reduced(self, examined: Examined, saved: Path) -> None:
        self._studied(examined)
        if examined.entry is None:
            self.found.discard(saved)
        if examined.entry and self.found.add(examined.entry, saved):
            self._found_at.append(self.counts.seconds)
        else:
            self.counts.known += 1

    def _studied(self, examined: Examined) -> None:
        for entry in examined.studied:
            self.found.note_studied(entry)
