"""What a run counted."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from typing import Self

from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.cases.trace import Function
from parityfuzz.cases.verdict import Mended
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.store.lifecycle import Replayed, mark_reported

_REASONS_KEPT = 200


@dataclass
class Counts:
    """Of one target. `compared` includes the cases that failed."""

    cases: int = 0
    compared: int = 0
    unsupported: int = 0
    inconclusive: int = 0
    unchanged: int = 0  # of those: the tool under test left the model as it was
    failed: int = 0
    known: int = 0  # failures that experiments traced to known causes
    unconfirmed: int = 0  # failures that the target's public API did not show again
    steered: int = 0  # times that generation was turned away from a known trigger
    seconds: float = 0.0
    ops_compared: Counter[str] = field(default_factory=Counter)
    options_compared: Counter[str] = field(default_factory=Counter)  # by "name=value"
    ops_refused: Counter[str] = field(default_factory=Counter)  # see `note_refusal`
    refusals: set[frozenset[str]] = field(default_factory=set)  # for each, the ops that it may mean
    ops_known: set[str] = field(default_factory=set)  # all that the family draws
    passes_fired: Counter[str] = field(default_factory=Counter)  # the cases that each changed
    passes_known: set[str] = field(default_factory=set)  # that can fire; none where it cannot tell
    functions: set[Function] = field(default_factory=set)  # whose lines are counted
    lines_run: set[tuple[str, int]] = field(default_factory=set)  # of those, each with its file
    reasons: Counter[str] = field(default_factory=Counter)  # why cases were not compared
    by_oracle: Counter[str] = field(default_factory=Counter)  # `Verdict.counts`, summed
    mended: Counter[Mended] = field(default_factory=Counter)  # cases, under --baseline
    setup: dict[str, str] = field(default_factory=dict)  # versions, and the like of the CPU
    diff: Evidence | None = None  # with --path and --baseline

    @classmethod
    def of_replay(cls, entry: Entry, replayed: Replayed) -> Self:
        ops = Counter(set(entry.ops))
        if replayed.result == "not run":
            counts = cls(cases=1, unsupported=1)
            counts.note_refusal(ops)
            return counts
        return cls(cases=1, compared=1, failed=int(replayed.failure is not None), ops_compared=ops)

    def note_refusal(self, ops: Collection[str], named: Collection[str] = ()) -> None:
        """Of a case with `ops`. Where the target names those that it refuses, only they count."""
        self.ops_refused.update(set(named or ops))
        self.refusals.update([frozenset([op]) for op in named] or [frozenset(ops)])

    def __iadd__(self, other: Self) -> Self:
        for name in (f.name for f in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, (dict, set)):
                ours.update(theirs)
            elif name == "diff":
                if ours and theirs:
                    ours.add(theirs)
            else:
                setattr(self, name, ours + theirs)
        self.reasons = Counter(dict(self.reasons.most_common(_REASONS_KEPT)))
        self.refusals = {ops.difference(self.ops_compared) for ops in self.refusals}
        return self

    @property
    def never_compared(self) -> list[str]:
        """The ops that the target refuses: it named them, or no other op could be the reason."""
        suspects = (ops.difference(self.ops_compared) for ops in self.refusals)
        return sorted({op for ops in suspects if len(ops) == 1 for op in ops})

    @property
    def never_reached(self) -> list[str]:
        return sorted(self.ops_known - self.ops_compared.keys() - set(self.never_compared))

    @property
    def passes_never_fired(self) -> list[str]:
        return sorted(self.passes_known - self.passes_fired.keys())

    @property
    def masked_share(self) -> float | None:
        return (
            self.by_oracle["masked"] / self.by_oracle["elements"]
            if self.by_oracle["elements"]
            else None
        )


@dataclass
class Summary:
    seed: int | None = None
    targets: dict[str, Counts] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # what kept the run from doing its job
    notices: list[str] = field(default_factory=list)  # setbacks that it went on from
    doubts: list[str] = field(default_factory=list)  # why "nothing new" would be no safe claim
    first_judged: dict[str, float] = field(default_factory=dict)  # seconds, by target
    interrupted: bool = False
    seconds: float = 0.0
    once_reported: list[Callable[[], None]] = field(default_factory=list)

    def mark_reported(self) -> None:
        """Call it after the summary has been written. Until then, the next run repeats its news."""
        mark_reported(self.findings)
        for action in self.once_reported:
            action()

    @property
    def idle_targets(self) -> list[str]:
        return [name for name, counts in self.targets.items() if not counts.compared]

    @property
    def exit_status(self) -> int:
        if self.errors:
            return 2
        if any(finding.fails_the_run for finding in self.findings):
            return 1
        return 2 if self.doubts or self.idle_targets or not self.targets else 0
