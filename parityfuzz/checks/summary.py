"""What a check of one model found."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from parityfuzz.campaign.summary import Summary
from parityfuzz.cases.base import Option
from parityfuzz.cases.verdict import Failure, OutputVerdict

# "excused" is wrong for muted causes alone.
Conclusion = Literal["right", "wrong", "excused", "unjudged"]


@dataclass(frozen=True)
class Unexplained:
    """A failure that no entry explains."""

    failure: Failure
    note: str = ""
    ops: tuple[str, ...] = ()
    folder: Path | None = None  # holds its repro.py


@dataclass(frozen=True)
class FailingInput:
    """A further input, after shrinking."""

    kind: str  # such as "with padding"
    lines: tuple[str, ...]  # how it departs from the example
    path: Path  # for --inputs


@dataclass(frozen=True)
class Lossy:
    """Of a file that stores or computes in fewer bits."""

    precision: str  # in words
    losses: tuple[OutputVerdict, ...]  # of the layers that lose most, each by itself
    keep_in_float32: tuple[str, ...]  # the nodes whose values float16 cannot hold


@dataclass
class CheckSummary(Summary):
    outcome: Conclusion = "unjudged"
    verdict: str = ""  # a sentence
    # Those that it ran under, where not at their default. Further runs each change a few of them.
    options: list[dict[str, Option]] = field(default_factory=lambda: [{}])
    outputs: list[OutputVerdict] = field(default_factory=list)
    layers: list[OutputVerdict] = field(default_factory=list)
    lossy: Lossy | None = None
    unexplained: Unexplained | None = None
    tried: Counter[str] = field(default_factory=Counter)  # further inputs that count, by their kind
    not_judged: int = 0  # further inputs that got no verdict
    failing_input: FailingInput | None = None
    first_other_token: int | None = None  # of a decoder, counted from 1
    reference: str = "torch in float64"
    # Of a GGUF file: all that is wrong with it, and its mean divergence from the model, in nats.
    faults: list[str] = field(default_factory=list)
    kl_divergence: float | None = None

    @property
    def exit_status(self) -> int:
        """A model that is wrong for a known reason is still wrong."""
        if self.outcome == "wrong":
            return 1
        return 2 if self.errors or self.outcome == "unjudged" else 0
