"""One run of one case, before any audit or baseline has had its say."""

from collections import Counter
from typing import Any, NamedTuple

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Verdict


class Run(NamedTuple):
    case: Case
    verdict: Verdict
    observation: Any = None  # none after a refusal, an error, a crash or a hang


def counted(verdict: Verdict, *labels: str) -> Verdict:
    """With one more of each label in its counts."""
    counts = Counter(verdict.counts)
    counts.update(labels)
    return replace(verdict, counts=dict(counts))
