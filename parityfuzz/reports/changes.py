"""What a run says of the diff: each changed function, with its lines that ran and did not."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from parityfuzz.campaign.aiming.evidence import Evidence, Reach
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.sandbox.baseline.repository import tracked_path
from parityfuzz.units import counted

_LISTED = 20  # on a terminal


def changed_json(counts: Counts) -> dict[str, Any]:
    if counts.diff is None:
        return {}
    changed = [
        {
            "file": reach.change.file,
            "function": reach.change.function or None,
            "lines": reach.change.lines,
            "lines_run": reach.lines_run,
            "conditions_one_way": reach.one_way,
            "cases": reach.cases,
            "status": reach.status,
        }
        for reach in counts.diff.reaches()
    ]
    return {"changed": changed}


def changed_lines(counts: Counts, *, verbose: bool) -> Iterator[str]:
    if counts.diff is None:
        return
    reaches = counts.diff.reaches()
    if not reaches:
        yield "changed: nothing, apart from comments and formatting"
    shown = reaches[: None if verbose else _LISTED]
    for reach in shown:
        parts = [outcome(reach, counts.diff)]
        if reach.lines_run and reach.status != "ran on import":
            parts[0] += f" ({_lines(reach.lines_run)})"
        if reach.lines_not_run:
            parts.append(f"not run: {_lines(reach.lines_not_run)}")
        if reach.one_way:
            parts.append(f"conditions that went only one way: {_lines(reach.one_way)}")
        yield f"changed {name(reach)}: {'; '.join(parts)}"
    if len(reaches) > len(shown):
        yield f"and {len(reaches) - len(shown)} more changes, which --verbose lists"


def name(reach: Reach) -> str:
    change = reach.change
    return f"{change.function} in {change.file}" if change.function else change.file


def outcome(reach: Reach, evidence: Evidence) -> str:
    cases = counted(reach.cases, "case")
    if reach.status == "not watched":
        why = (
            "it is not Python" if reach.change.kind == "native" else "it is compiled from its text"
        )
        named = ", ".join(evidence.named.get(reach.change.key, ()))
        return f"its lines cannot be watched, since {why}" + f"; {cases} had {named}" * bool(named)
    return {
        "ran": f"ran in {cases}",
        "never used": "ran on import, and no case used it",
        "only raises": "only leads to an error, which no case raised",
        "outside": "outside what this target runs",
    }.get(reach.status, reach.status)


def spans(lines: Iterable[int]) -> str:
    """Such as "3-5, 9"."""
    runs = itertools.groupby(enumerate(lines), lambda item: item[1] - item[0])
    ends = ([line for _, line in run] for _, run in runs)
    return ", ".join(f"{one[0]}-{one[-1]}" if one[1:] else str(one[0]) for one in ends)


def _lines(lines: list[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {spans(lines)}"


def annotations(summary: Summary, checkout: Path) -> Iterator[str]:
    """GitHub's workflow commands, which mark findings and unreached lines on the diff."""

    def command(level: str, file: str, line: int, title: str, message: str) -> str:
        where = (
            {"file": tracked_path(checkout, file) or file, "line": str(line or 1)} if file else {}
        )
        properties = (
            f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in (where | {"title": title}).items()
        )
        return f"::{level} {','.join(properties)}::{_escaped(message)}"

    for entry in (finding.entry for finding in summary.findings if finding.fails_the_run):
        file, line = next(((x.file, x.line) for x in entry.witness.places or ()), ("", 0))
        yield command("error", file, line, entry.headline, "\n".join(entry.program))
    for target, counts in summary.targets.items():
        for reach in counts.diff.reaches() if counts.diff else ():
            if reach.is_doubtful or (reach.lines_not_run and reach.status != "outside"):
                missed = reach.lines_not_run or reach.change.lines
                what = f"{_lines(missed)} of {reach.change.function}" if missed else "this file"
                yield command(
                    "error" if reach.is_doubtful else "warning",
                    reach.change.file,
                    min(missed, default=1),
                    f"Not tested on {target}",
                    f"No compared case met {what}.",
                )


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
