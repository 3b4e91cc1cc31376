"""What an oracle says of one case, and what it may know of the target."""

import fnmatch
import functools
import glob
import re
from collections.abc import Collection
from enum import IntEnum
from typing import Any, Literal

from parityfuzz.cases.base import Option, Record

Kind = Literal["mismatch", "crash", "error", "hang", "contract"]
VARIES = "…"  # stands in a symptom for words that change from one run to the next

# A manner says how a result is wrong: "slight", or a law such as "times 2".
SLIGHT = "slight"  # only the last digits differ
A_FACTOR, AN_OFFSET, REORDERED = "times a constant", "plus a constant", "in another order"
AS_IF = "as if "  # begins a law that names the graph which the target seems to compute
_VALUES_FOR_A_LAW = 4
_DAMAGED_HEAP = re.compile(r"\b(m\w*alloc\w*|realloc|free|munmap_chunk)\(\): |corrupt")


def laws(manners: Collection[str]) -> frozenset[str]:
    return frozenset(manners) - {SLIGHT}


def follows(shown: Collection[str], manners: Collection[str]) -> bool:
    """Whether a failure that has `shown` these could come from a cause with `manners`.

    One law is enough, since a cause's small witness cannot always tell its laws apart.
    """
    if SLIGHT in manners and SLIGHT not in shown:
        return False
    return not laws(manners) or not laws(manners).isdisjoint(shown)


class Severity(IntEnum):
    """The order of findings in a report, worst first."""

    WRONG_RESULT = 1
    CRASH = 2
    HANG = 3
    CONTRACT = 4
    NON_FINITE = 5  # the results differ only in where NaN or infinity stands
    ERROR = 6
    POOR_MESSAGE = 7


class Failure(Record, frozen=True):
    """One broken property."""

    kind: Kind
    stage: str
    symptom: str  # short, and free of sizes, values and drawn names: part of a cause's identity
    severity: Severity
    message: str = ""
    expected: str = ""
    seen: str = ""
    # JSON for the family's own later use. Reports draw "difference", rows of characters:
    # "." agrees, "x" differs, "?" is masked.
    detail: dict[str, Any] = {}
    frames: tuple[str, ...] = ()  # "module:function" in the target's packages, the innermost last

    @property
    def signature(self) -> tuple[str, str, str]:
        return self.kind, self.stage, self.symptom

    @property
    def has_words(self) -> bool:
        """An error's own words and frames tell its cause from most others."""
        return self.kind == "error" or ": " in self.symptom

    @property
    def evident_laws(self) -> frozenset[str]:
        """Those that enough of its wrong values follow. A few values follow many by chance."""
        is_evident = self.detail.get("distinct", 0) >= _VALUES_FOR_A_LAW
        return laws(self.detail.get("manners", ()) if is_evident else ())

    @property
    def is_stray_access(self) -> bool:
        """It ends in a segfault or in an abort of the allocator, by what lies at the address."""
        is_damage = self.symptom == "SIGABRT" and _DAMAGED_HEAP.search(self.message)
        return self.symptom in ("SIGSEGV", "SIGBUS") or bool(is_damage)

    def is_like(self, other: "Failure") -> bool:
        """Whether they have one symptom, and an error was raised by one function."""
        if (self.kind, self.stage) != (other.kind, other.stage):
            return False
        if self.is_stray_access and other.is_stray_access:
            return True
        has_frames = self.kind == "error" and self.frames and other.frames
        if has_frames and self.frames[-1] != other.frames[-1]:
            return False
        return _fits(self.symptom, other.symptom) or _fits(other.symptom, self.symptom)


@functools.lru_cache(4096)
def _at_any_size(symptom: str) -> str:
    """An item that a list repeats stands once, and a formula of symbolic sizes is left out."""
    symptom = re.sub(r"\bexpression .* \(unhinted: .*", "expression", symptom)
    return re.sub(r"(?<=[\[(])([^\s,]+)(?:, \1)+(?=[\])])", r"\1", symptom)


def _fits(symptom: str, pattern: str) -> bool:
    if VARIES not in pattern:
        return symptom == pattern or _at_any_size(symptom) == _at_any_size(pattern)
    return fnmatch.fnmatchcase(symptom, "*".join(map(glob.escape, pattern.split(VARIES))))


class Mended(Record, frozen=True):
    """A failure of the baseline that the target does not have."""

    ops: tuple[str, ...]  # those that it needs; none where there was no time to find out
    kind: Kind
    symptom: str


UNCHANGED = "the tool left the model unchanged"  # why a case that `is_idle` tested nothing

# What the audit and the baseline add to `Verdict.counts`.
AUDITED, HIDDEN_BY_SHORTCUT = "audited", "hidden by a shortcut"
BASELINE_RIGHT = "the baseline gets it right"
BASELINE_WRONG = "the baseline gets it wrong too"
BASELINE_REFUSES = "the baseline does not run it"
REFUSED = "refused"  # begins the symptom of a refusal of what the baseline gets right


class OutputVerdict(Record, frozen=True):
    """Of one tensor, against torch in float64. None where a figure does not apply."""

    name: str = ""
    shape: tuple[int, ...] = ()
    failure: Failure | None = None
    max_abs_error: float | None = None
    max_rel_error: float | None = None  # an element near zero counts as one of median size
    cosine: float | None = None
    sqnr: float | None = None  # the signal over the error, in decibels
    top1_agreement: float | None = None  # along the last axis
    judged_share: float = 0.0  # of its elements: those that agree, or have a useful tolerance
    drifts: bool = False  # it lies further from float64 than rounding usually takes it
    is_plausible: bool = True  # what was not judged is at least near torch

    @property
    def is_wrong(self) -> bool:
        return self.failure is not None


class Verdict(Record, frozen=True):
    """A case passed when it was compared and has no failures."""

    failures: tuple[Failure, ...] = ()
    unsupported: str = ""  # why the target refused it
    refused_ops: tuple[str, ...] = ()  # the ops that the refusal names, where it does
    refused_at: tuple[str, ...] = ()  # the Python stack of the error that refused it
    inconclusive: str = ""  # why the oracle could not judge it
    counts: dict[str, int] = {}  # summed over a run; "elements" and "masked" give the masked share
    mended: Mended | None = None
    passes: tuple[str, ...] = ()  # those of the target that changed the case, in order
    outputs: tuple[OutputVerdict, ...] = ()  # of a graph's first round, where they were asked for
    is_idle: bool = False  # it passed, but the tool under test had not changed the model

    @property
    def compared(self) -> bool:
        return not self.unsupported and not self.inconclusive

    @property
    def passed(self) -> bool:
        return self.compared and not self.failures

    def like(self, failure: Failure) -> Failure | None:
        return next((one for one in self.failures if one.is_like(failure)), None)


class Precision(Record, frozen=True):
    """The error that a target declares, where it exceeds the rounding of the result's dtype."""

    relative: float = 0.0  # of one inexact op
    per_op: dict[str, float] = {}  # by ATen name without overload; replaces `relative`
    absolute: dict[str, float] = {}  # by ATen name: approximations with an absolute error bound
    dtypes: dict[str, str] = {}  # documented narrowing, such as {"int64": "int32"}
    # The ATen ops that it computes through a sum with 1, as in 2 * sigmoid(2 * x) - 1, so that a
    # small result has the error of 1. None: it does not say, and may do so wherever that is usual.
    error_of_one: tuple[str, ...] | None = None
    open_for_nan: tuple[str, ...] = ()  # the ATen ops whose result on NaN its format leaves open
    clamps_constants: bool = False  # it stores an infinite weight as the largest finite float
    trusts_eager: bool = True  # whatever eager torch computes passes
    steps: dict[str, float] = {}  # by id: the values of one graph that it rounds to such a step


class Control(Record, frozen=True):
    """An experiment that tells a target's own failures from those of what it runs on."""

    option: str  # the failing case runs again with this among its options
    must_pass: bool  # whether that run passes, if the failure is the target's own
    otherwise: str  # why the case is inconclusive
    spares: tuple[Kind, ...] = ()  # failures of these kinds are the target's own in any case
    only_with: str = ""  # an option without which a case needs no such experiment


class Traits(Record, frozen=True):
    """What a target declares about itself."""

    precision: Precision = Precision()
    options: dict[str, tuple[Option, ...]] = {}  # drawn and reduced; the first value is the default
    option_share: dict[str, float] = {}  # of cases that leave an option's default; else a half
    # Where options are many, few cases would have those that go together. So some cases take one
    # of these sets, and others those under which a seed made a pass fire.
    option_sets: tuple[dict[str, Option], ...] = ()
    # "name=value" to the precision that holds under that option
    option_precision: dict[str, Precision] = {}
    pack: int = 1  # cases for one call of `run_packed`
    stretch: int = 64  # the cases of a batch, which share one plan; aim at a few seconds of work
    weights: dict[str, float] = {}  # laid over each plan's, such as {"=max_ops": 40} for graphs
    instrument: tuple[str, ...] = ()  # prefixes of the modules that translate and rewrite ops
    candidates: int = 1  # that are drawn for a case, of which it gets the most promising
    scouts: float = 0.0  # the most of its cases that are chosen for calling ops in new forms
    scout_options: dict[str, Option] = {}  # those under which a case meets its translations
    option_weights: dict[str, dict[str, float]] = {}  # "name=value" to further `weights`
    # What a user gets who sets nothing, where that is not the default here. `check` starts there.
    users_options: dict[str, Option] = {}
    users_state_options: dict[str, Option] = {}  # what a model that writes to its buffers needs
    further_options: tuple[dict[str, Option], ...] = ()  # users meet these too, so `check` goes on
    controls: tuple[Control, ...] = ()
    refusing_aborts: str = ""  # a pattern for the last words with which it aborts on purpose
    features: tuple[str, ...] = ()  # the sets that it supports: "dynamic", "dynamic+state"
    feature_share: dict[str, float] = {}  # of the cases, where a run has no --feature
    feature_precision: dict[str, Precision] = {}  # that holds for a graph with a feature
    feature_options: dict[str, dict[str, Option]] = {}  # the options that a feature needs
