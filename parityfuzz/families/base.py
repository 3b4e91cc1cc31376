"""What the engine asks of a family."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from parityfuzz.cases.base import Case
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Failure, Traits, Verdict
from parityfuzz.strategies.draw import Draw

C = TypeVar("C", bound=Case)

# Runs a case on the target, and returns its failure if that is the one being reduced. When the
# budget is spent it returns None at once, so a reducer needs no clock.
StillFails = Callable[[C], Failure | None]
KnownCause = tuple[tuple[str, str, str], tuple[str, ...]]  # a signature and a trigger


@dataclass
class Feedback:
    """What a run has learnt of one target, by `Family.features`."""

    compared: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)  # features of refused cases
    named: Counter[str] = field(default_factory=Counter)  # ops that refusals named
    failed: Counter[str] = field(default_factory=Counter)
    triggers: tuple[tuple[str, ...], ...] = ()  # of the known causes


class Family(ABC, Generic[C]):
    """A reduced failure is a known cause when it has that cause's signature, and its `facts`
    include that cause's `trigger`.
    """

    case_type: type[C]
    all_ops: tuple[str, ...] = ()  # every name that `ops` can give for a drawn case

    def plan(self, draw: Draw, feedback: Feedback, size: int | None) -> Plan:
        """How to draw the next batch of cases."""
        return Plan(size, avoid=feedback.triggers)

    @abstractmethod
    def draw(self, draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> C:
        """A case that depends on nothing but `draw` and `plan`.

        Count in `steered` each item of `plan.avoid` that the case was turned away from.
        """

    @abstractmethod
    def judge(self, case: C, observation: Any, traits: Traits) -> Verdict:
        """Crashes, hangs, errors and refusals never get here: the engine judges those."""

    def differing_parts(self, case: C, ours: Any, theirs: Any) -> Iterable[tuple[Any, Any]]:
        """For each part in which two observations differ: both, with all else made right."""
        return ()

    @abstractmethod
    def shrinks(self, case: C) -> Iterator[C]:
        """Valid, strictly simpler cases, the boldest first."""

    def leads_to(self, failure: Failure, other: Failure) -> bool:
        """Whether reduction may follow `failure` to `other`: one bug can show in several ways."""
        return failure.signature == other.signature

    def reduce(
        self,
        case: C,
        failure: Failure,
        still_fails: StillFails[C],
        known: Sequence[KnownCause] = (),
    ) -> C:
        """The simplest case found that still fails."""
        while simpler := next(filter(still_fails, self.shrinks(case)), None):
            case = simpler
        return case

    @abstractmethod
    def facts(self, case: C) -> frozenset[str]:
        """What is true of a case, in words that two cases with one cause share.

        Entries store these, so a released spelling stays.
        """

    def trigger(self, case: C, failure: Failure, still_fails: StillFails[C]) -> frozenset[str]:
        """Those facts of a reduced case that the failure needs."""
        return self.facts(case)

    @abstractmethod
    def ops(self, case: C) -> tuple[str, ...]:
        """The names that a user knows the case's steps by, in order."""

    def features(self, case: C) -> Iterable[str]:
        """What `Feedback` counts."""
        return set(self.ops(case))

    @abstractmethod
    def describe(self, case: C) -> str:
        """The case as a small program."""

    def diagram(self, case: C) -> tuple[tuple[str, tuple[int, ...]], ...]:
        """Boxes for a drawing: each has a label, and the indices of earlier ones that feed it."""
        return ()

    def repro(
        self, case: C, failure: Failure, traits: Traits, target_part: str
    ) -> dict[str, bytes]:
        """repro.py, and any file that it reads, by name. It exits non-zero while the bug lives."""
        return {"repro.py": target_part.encode()}

    @abstractmethod
    def validate(self, case: C) -> None:
        """Raise BadInputError, quickly, for a loaded case that is malformed or past a limit."""

    def second_opinion(self, case: C, failure: Failure) -> str:
        """What an independent reference says of a reduced finding, in one line."""
        return ""
