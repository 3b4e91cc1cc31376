"""What a run says of its baseline, and of its shortcuts."""

from collections.abc import Iterator
from typing import Any

from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.verdict import (
    AUDITED,
    BASELINE_REFUSES,
    BASELINE_RIGHT,
    BASELINE_WRONG,
    HIDDEN_BY_SHORTCUT,
    Mended,
)


def comparison_lines(counts: Counts, *, verbose: bool = True) -> Iterator[str]:
    told = counts.by_oracle
    if told[HIDDEN_BY_SHORTCUT] or (verbose and told[AUDITED]):
        yield (
            f"{told[AUDITED]:,} cases were run again without shortcuts, and "
            f"{told[HIDDEN_BY_SHORTCUT] or 'none'} of them failed"
        )
    if told[BASELINE_WRONG]:
        yield f"left out: {told[BASELINE_WRONG]:,} cases that the baseline gets wrong too"
    if told[BASELINE_REFUSES]:
        yield (
            f"left out: {told[BASELINE_REFUSES]:,} failing cases that the baseline does not run. "
            "A run without --baseline reports them"
        )
    for mended, cases in _ranked(counts):
        ops = ", ".join(mended.ops) or "ops that there was no time to single out"
        yield f"mended in {cases:,} cases: {ops} ({mended.kind}: {mended.symptom})"


def comparison_json(counts: Counts) -> dict[str, Any]:
    told = counts.by_oracle
    return {
        "audited": told[AUDITED],
        "hidden_by_shortcuts": told[HIDDEN_BY_SHORTCUT],
        "baseline_right": told[BASELINE_RIGHT],
        "baseline_wrong_too": told[BASELINE_WRONG],
        "baseline_not_run": told[BASELINE_REFUSES],
        "mended": [
            {"ops": mended.ops, "kind": mended.kind, "symptom": mended.symptom, "cases": cases}
            for mended, cases in _ranked(counts)
        ],
    }


def _ranked(counts: Counts) -> list[tuple[Mended, int]]:
    return sorted(counts.mended.most_common(), key=lambda item: not item[0].ops)
