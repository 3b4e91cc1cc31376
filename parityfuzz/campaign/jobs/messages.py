"""What a campaign asks of a job, and what comes back. All of it can cross a network."""

from typing import Any, Literal

from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.campaign.experience import Experience
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import Record
from parityfuzz.cases.plan import Plan, Seed
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.settings import Settings
from parityfuzz.store.entry import Entry, Origin
from parityfuzz.store.witness import Witness
from parityfuzz.targets.catalog import TargetInfo

Encoded = tuple[dict[str, Any], dict[str, bytes]]  # a case, and the files that it refers to


class Suspect(Record, frozen=True):
    """A failure that has not been examined yet."""

    stored_case: dict[str, Any]
    files: dict[str, bytes]
    failure: Failure
    origin: Origin = Origin()
    tested_against: int = 0  # how many known witnesses it is known not to be

    @classmethod
    def of(cls, entry: Entry, failure: Failure | None = None) -> "Suspect":
        return cls(entry.stored_case, entry.files, failure or entry.failure, entry.origin)


class Start(Record, frozen=True):
    """Load the target, and check that its entries open. Answered by `Started`."""

    entries: tuple[Entry, ...]


class Started(Record, frozen=True):
    traits: Traits
    ops: tuple[str, ...]
    setup: dict[str, str]  # versions, and what else its results depend on
    diff: Evidence | None = None


class Explore(Record, frozen=True):
    """Run the cases from `first`, up to the first failure of no known cause."""

    first: int
    count: int
    known: tuple[Witness, ...]
    seconds: float  # start no case after this long
    seeds: tuple[Seed, ...] = ()  # some of those that the run has kept
    keep: int = 0  # how many passing cases to bring back
    tour: tuple[int, ...] = ()  # the stops of the `Tour` with which it begins
    loans: tuple[dict[str, Any], ...] = ()  # stored cases, which it runs in place of drawn ones
    experience: bytes = b""  # of earlier runs, packed


class Explored(Record, frozen=True):
    plan: Plan
    counts: Counts
    suspects: tuple[Suspect, ...]
    seeds: dict[str, Seed] = {}  # by the pass that each made fire
    passed: tuple[Encoded, ...] = ()
    loans_tried: int = 0  # the first so many, with those that did not suit the target
    experience: Experience | None = None  # of this batch


class Recheck(Record, frozen=True):
    """Run cases that passed in an earlier run. Answered by `Rechecked`."""

    cases: tuple[Encoded, ...]
    seconds: float  # start no case after this long


class Rechecked(Record, frozen=True):
    tried: int
    refusals: tuple[str, ...]  # the reason for each


class Confirm(Record, frozen=True):
    """Answered by `Examined`, with the unreduced entry."""

    suspect: Suspect
    known: tuple[Witness, ...]


class Reduce(Record, frozen=True):
    """Answered by `Examined`, with the reduced entry."""

    suspect: Suspect
    known: tuple[Witness, ...]
    unstudied: tuple[Entry, ...] = ()


class Study(Record, frozen=True):
    """Work out the trigger of a stored entry. Answered by `Examined`, in its `studied`."""

    entry: Entry
    known: tuple[Witness, ...] = ()


class Grow(Record, frozen=True):
    """Find the reach and the best script of a stored entry. Answered by that entry."""

    entry: Entry
    known: tuple[Witness, ...] = ()  # of the other causes


class FindModels(Record, frozen=True):
    """Find the architectures that meet a stored entry's bug. Answered by that entry."""

    entry: Entry
    known: tuple[Witness, ...] = ()  # of the other causes


class Examined(Record, frozen=True):
    entry: Entry | None = None
    is_known: bool = False
    undecided: str = ""  # why it was neither confirmed nor refuted
    studied: tuple[Entry, ...] = ()  # stored entries that had to be studied on the way
    diff: Evidence | None = None  # what a confirmed case runs of it


class Replay(Record, frozen=True):
    entry: Entry
    with_variants: bool = False
    quickly: bool = False
    known: tuple[Witness, ...] | None = None  # see `replay`


Task = Start | Explore | Recheck | Confirm | Reduce | Study | Grow | FindModels | Replay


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
