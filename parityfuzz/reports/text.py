"""Findings and summaries as plain text."""

import os
import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.reports.comparison import comparison_lines
from parityfuzz.reports.option_outcomes import option_outcomes
from parityfuzz.store.corpus import Finding

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_STATUS_ORDER = ("regressed", "new", "known", "flaky", "fixed")
_SHOWN_LINES = 24


def printable(text: str) -> str:
    """Drawn names and a target's output must not steer a terminal, or break an XML file."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def shown_path(path: Path) -> str:
    """A path that opens from the working directory."""
    absolute = Path(os.path.abspath(path))
    return str(
        absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute
    )


def replay_command(finding: Finding, flags: Sequence[str] = ()) -> str:
    """`flags` say where the target ran, without which the entry might well pass."""
    return shlex.join(["parityfuzz", "replay", shown_path(finding.path), *flags])


def setup_line(setup: Mapping[str, str]) -> str:
    return printable(f"on {', '.join(map(' '.join, setup.items()))}")


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """What is alive first, and of that the worst."""
    return sorted(
        findings,
        key=lambda f: (f.status == "fixed", bool(f.entry.muted), f.entry.failure.severity, f.path),
    )


def headline(finding: Finding) -> str:
    entry = finding.entry
    return printable(
        f"{entry.target}: {entry.failure.kind} in {entry.failure.stage}: {entry.headline}"
    )


def details(finding: Finding) -> list[tuple[str, str]]:
    entry, failure = finding.entry, finding.entry.failure
    rows = [
        ("message", failure.message),
        ("in", failure.frames[-1] if failure.kind == "crash" and failure.frames else ""),
        ("expected", failure.expected),
        ("seen", failure.seen),
        ("options", "\n".join(option_outcomes(entry, decisive_only=True))),
        ("opinion", entry.second_opinion),
        ("note", finding.note),
        (
            "note",
            "" if entry.reduced or entry.state != "open" else "the next run reduces it further",
        ),
        ("muted", entry.muted),
        ("link", entry.link),
    ]
    return [(label, printable(value)) for label, value in rows if value]


def finding_lines(finding: Finding, flags: Sequence[str] = ()) -> Iterator[str]:
    yield from (f"    {printable(line)}" for line in _clipped(finding.entry.program))
    for label, value in [*details(finding), ("replay", replay_command(finding, flags))]:
        yield f"  {label + ':':<10}" + "\n            ".join(_clipped(value.splitlines()))


def _clipped(lines: Sequence[str]) -> list[str]:
    more = [f"... and {len(lines) - _SHOWN_LINES} more lines"] * (len(lines) > _SHOWN_LINES)
    return [*lines[:_SHOWN_LINES], *more]


def counts_line(name: str, counts: Counts) -> str:
    parts = [f"{counts.cases:,} cases", f"{counts.compared:,} compared"]
    for label in ("unsupported", "inconclusive", "failed", "known", "unconfirmed"):
        if count := getattr(counts, label):
            parts.append(f"{count:,} {label}")
    if counts.masked_share is not None:
        parts.append(f"{counts.masked_share:.1%} of elements masked")
    if counts.steered:
        parts.append(f"steered away {counts.steered:,} times")
    return f"{printable(name)}: {', '.join(parts)}"


def status_line(findings: Iterable[Finding]) -> str:
    counts = Counter("muted" if f.entry.muted else f.status for f in findings)
    parts = [f"{counts[status]} {status}" for status in (*_STATUS_ORDER, "muted") if counts[status]]
    return f"findings: {', '.join(parts) or 'none'}"


def summary_lines(summary: Summary, flags: Sequence[str] = ()) -> Iterator[str]:
    for name, counts in summary.targets.items():
        yield counts_line(name, counts)
        if counts.setup:
            yield f"  {setup_line(counts.setup)}"
        groups = {
            "compared": sorted(counts.ops_compared),
            "refused": counts.never_compared,
            "never reached": counts.never_reached,
        }
        for label, ops in groups.items():
            if ops:
                listed = printable(f"ops {label} ({len(ops)}): {' '.join(ops)}")
                yield textwrap.fill(listed, 100, initial_indent="  ", subsequent_indent="    ")
        yield from (f"  {printable(line)}" for line in comparison_lines(counts))
        for reason, count in counts.reasons.most_common(3):
            yield f"  not compared {count:,} times: {printable(reason)}"
    for finding in ranked(summary.findings):
        if finding.fails_the_run:
            yield f"{finding.status} {headline(finding)}\n    {replay_command(finding, flags)}"
    if summary.exit_status == 1:  # else they are the errors
        yield from map(printable, summary.doubts)
    ending = "interrupted after" if summary.interrupted else "in"
    seed = "" if summary.seed is None else f", seed {summary.seed}"
    yield f"{status_line(summary.findings)} ({ending} {summary.seconds:.0f} s{seed})"


def error_lines(summary: Summary) -> Iterator[str]:
    yield from map(printable, summary.errors)
    if summary.exit_status == 2:
        yield from map(printable, summary.doubts)
    for name in summary.idle_targets if not summary.errors else ():
        refused = summary.targets[name].cases
        remedy = "see above why" if refused else "no case ended in time, so give it more --time"
        yield f"nothing was compared on {printable(name)}: {remedy}"


def web_link(link: str) -> str:
    """`link` if a page may point at it, or else nothing."""
    return link if link.startswith(("https://", "http://")) else ""
