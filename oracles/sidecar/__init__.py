"""What a loader owes its user when the weights file is wrong: one clause for each property.

The first clause, no crash, is the engine's.
"""

import re
from collections.abc import Iterator

import numpy as np

from parityfuzz.cases.sidecar import GROUP_OF, SidecarCase, SidecarObservation
from parityfuzz.cases.verdict import Failure, Kind, Severity, Verdict

NEEDS_A_FILE = "a model with no constants needs a weights file"
WRONG_OUTPUT = "wrong output without a word"
FAILS_LATE = "fails at execute and not at load"
NAMES_NOTHING = "the message names no file and no weight"
CALLED_ABSENT = "a damaged file is reported as absent"

ABSENT = r"no such file|no file named|(file|path)\b.{0,200}(not found|not exist|n't exist|missing)"
DAMAGED = r"corrupt|damaged|truncated|incomplete|malformed|too (small|short)|out of bounds"


def judge(case: SidecarCase, seen: SidecarObservation) -> Verdict:
    if not np.isfinite(seen.control.numpy()).all():
        return Verdict(inconclusive="the intact model's output is not finite")
    outcome = seen.outcome
    if outcome.output == seen.control:
        return Verdict(counts={"unharmed": 1})
    if not case.model.layers:
        stage = outcome.stage or "execute"
        return Verdict((_failure(seen, "contract", stage, NEEDS_A_FILE, Severity.CONTRACT),))
    if outcome.output is None:
        return Verdict(tuple(_judge_refusal(case, seen)), counts={"refused": 1})
    if _names_something(outcome.log, seen):
        return Verdict(counts={"warned": 1})
    if case.accident in ("zeroed", "retrained"):
        return Verdict(inconclusive="a limit of the format: no checksum shows changed values")
    if seen.fits_unlabelled:
        return Verdict(inconclusive="a limit of the format: bare bytes do not say whose they are")
    wrong = Failure(
        "mismatch",
        "execute",
        WRONG_OUTPUT,
        Severity.WRONG_RESULT,
        "it loaded and ran, and its output differs from the intact model's",
        expected=f"a refusal, or {seen.control.numpy().ravel()[:4]}",
        seen=str(outcome.output.numpy().ravel()[:4]),
    )
    return Verdict((wrong,))


def _judge_refusal(case: SidecarCase, seen: SidecarObservation) -> Iterator[Failure]:
    stage, words = seen.outcome.stage, _words(seen)
    if stage != "load":
        yield _failure(seen, "contract", stage, FAILS_LATE, Severity.CONTRACT)
    if not _names_something(words, seen):
        yield _failure(seen, "contract", stage, NAMES_NOTHING, Severity.POOR_MESSAGE)
    says_absent = re.search(ABSENT, words, re.I) and not re.search(DAMAGED, words, re.I)
    if says_absent and GROUP_OF[case.accident] == "damaged":
        yield _failure(seen, "contract", stage, CALLED_ABSENT, Severity.POOR_MESSAGE)


def _words(seen: SidecarObservation) -> str:
    return f"{seen.outcome.error}\n{seen.outcome.log}".strip()


def _names_something(text: str, seen: SidecarObservation) -> bool:
    return any(name in text for name in seen.names)


def _failure(
    seen: SidecarObservation, kind: Kind, stage: str, symptom: str, severity: Severity
) -> Failure:
    expected = {
        NEEDS_A_FILE: "the same output with no weights file",
        FAILS_LATE: "an error at load",
        NAMES_NOTHING: f"a message with one of {', '.join(seen.names[:3])}",
        CALLED_ABSENT: "a message that calls the file damaged",
    }[symptom]
    words = _words(seen)[:1500] or "another output"
    return Failure(kind, stage, symptom, severity, words, expected, words.partition("\n")[0])
