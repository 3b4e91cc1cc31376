"""What a campaign asks of a job, and what comes back. All of it can cross a network."""

from typing import Any, Literal

from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import Record
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.settings import Settings
from parityfuzz.store.entry import Cause, Entry, Origin
from parityfuzz.targets.catalog import TargetInfo


class Suspect(Record, frozen=True):
    """A failure that has not been examined yet."""

    stored_case: dict[str, Any]
    files: dict[str, bytes]
    failure: Failure
    facts: tuple[str, ...]
    origin: Origin = Origin()

    @classmethod
    def of(cls, entry: Entry, failure: Failure | None = None) -> "Suspect":
        return cls(
            entry.stored_case, entry.files, failure or entry.failure, entry.facts, entry.origin
        )


class Start(Record, frozen=True):
    """Load the target, and check that its entries open. Answered by `Started`."""

    entries: tuple[Entry, ...]


class Started(Record, frozen=True):
    traits: Traits
    ops: tuple[str, ...]
    setup: dict[str, str]  # versions, and what else its results depend on


class Explore(Record, frozen=True):
    """Run the cases from `first`, up to the first failure of no known cause."""

    first: int
    count: int
    known: tuple[Cause, ...]
    seconds: float  # start no case after this long


class Explored(Record, frozen=True):
    plan: Plan
    counts: Counts
    suspects: tuple[Suspect, ...]


class Confirm(Record, frozen=True):
    """Answered by the unreduced entry, or None."""

    suspect: Suspect


class Reduce(Record, frozen=True):
    """Answered by the reduced entry, or None where it has a known cause."""

    suspect: Suspect
    known: tuple[Cause, ...]


class Replay(Record, frozen=True):
    entry: Entry


Task = Start | Explore | Confirm | Reduce | Replay


class Request(Record, frozen=True):
    target: TargetInfo
    settings: Settings
    task: Task
    seconds: float  # until the run ends


class Trouble(Record, frozen=True):
    """In place of an answer. `fault` is a failure of the fuzzer itself, on this one task.

    `lost` is a cluster's worker that went away, and `unfit` one that cannot start the target.
    """

    kind: Literal["input", "target", "time", "fault", "lost", "unfit"]
    message: str = ""
