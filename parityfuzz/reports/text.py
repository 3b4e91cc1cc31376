"""Findings and summaries as plain text."""

import os
import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.cases.trace import Place
from parityfuzz.cases.verdict import Severity
from parityfuzz.reports.changes import changed_lines
from parityfuzz.reports.comparison import comparison_lines
from parityfuzz.reports.line_coverage import coverage_lines
from parityfuzz.reports.option_outcomes import option_outcomes
from parityfuzz.reports.ranking import by_place, has_wrong_values, ranked
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.triage.distinct_bugs import distinct_bugs
from parityfuzz.units import counted

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_STATUS_ORDER = ("regressed", "new", "known", "flaky", "fixed", "muted")
_SHOWN_MODELS = 8
_SHOWN_LINES = 24
_FINDINGS_LISTED = 10
SEVERITIES = {
    Severity.WRONG_RESULT: "wrong result",
    Severity.CRASH: "crash",
    Severity.HANG: "hang",
    Severity.CONTRACT: "broken contract",
    Severity.NON_FINITE: "non-finite mismatch",
    Severity.ERROR: "error",
    Severity.POOR_MESSAGE: "poor message",
}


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


def show_command(finding: Finding) -> str:
    return shlex.join(["parityfuzz", "show", shown_path(finding.path)])


def setup_line(setup: Mapping[str, str]) -> str:
    return printable(f"on {', '.join(map(' '.join, setup.items()))}")


def headline(finding: Finding) -> str:
    entry = finding.entry
    return printable(f"{entry.target}: {entry.headline} [{entry.reach} {severity(entry)}]")


def severity(entry: Entry) -> str:
    return "missing feature" if entry.missing_feature else SEVERITIES[entry.failure.severity]


def symptom(entry: Entry) -> str:
    """Its severity, with wrong values told from wrong shapes and dtypes."""
    if entry.missing_feature or entry.failure.severity != Severity.WRONG_RESULT:
        return severity(entry)
    if has_wrong_values(entry):
        return "wrong values"
    return entry.failure.symptom if entry.family == "graph" else severity(entry)


def models(entry: Entry) -> str:
    """Empty for an entry that has not been examined."""
    if not entry.models:
        return "" if entry.models is None else "none of the exported architectures"
    more = len(entry.models) - _SHOWN_MODELS
    return ", ".join(entry.models[:_SHOWN_MODELS]) + f" and {more} more" * (more > 0)


def owner(entry: Entry) -> str:
    """Such as "the optimizer of onnxscript, in the pass FuseReluClip"."""
    blame = entry.witness.blame
    who = " of ".join(filter(None, [blame.owner and f"the {blame.owner}", blame.project]))
    return ", ".join(filter(None, [who, blame.guilty_pass and f"in the pass {blame.guilty_pass}"]))


def place_text(place: Place) -> str:
    """As a traceback names a function. Native code has only its package."""
    where = f"{place.file}{f':{place.line}' * bool(place.line)}" or place.package
    return f"{where} in {place.function}" if place.file else f"{place.function} in {where}"


def first_place(entry: Entry) -> str:
    return "".join(map(place_text, (entry.witness.places or ())[:1]))


def pass_graphs(entry: Entry) -> list[tuple[str, str]]:
    """The target's graph before and after the guilty pass, each with its label."""
    if not (graphs := entry.pass_graphs) or graphs.before == graphs.after:
        return []
    after = graphs.after or ("no graph, but the error",)
    return [("before", printable("\n".join(graphs.before))), ("after", printable("\n".join(after)))]


def details(finding: Finding) -> list[tuple[str, str]]:
    entry, failure = finding.entry, finding.entry.failure
    rows = [
        ("message", failure.message),
        ("stage", failure.stage * (failure.kind != "mismatch")),
        ("in", failure.frames[-1] if failure.kind == "crash" and failure.frames else ""),
        ("expected", failure.expected),
        ("seen", failure.seen),
        ("place", "\nor ".join(map(place_text, entry.witness.places or ()))),
        ("cure", _old_text(entry)),
        ("owner", owner(entry)),
        ("models", models(entry)),
        ("exotic", "; ".join(entry.oddities) * (entry.reach == "exotic")),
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


def _old_text(entry: Entry) -> str:
    if not (undone := entry.witness.undone):
        return ""
    return f"the old text of {undone[0][0] if undone[1:] else undone[0][1]}"


def finding_lines(finding: Finding, flags: Sequence[str] = ()) -> Iterator[str]:
    yield from (f"    {printable(line)}" for line in _clipped(finding.entry.program))
    replay = "replay", replay_command(finding, flags)
    for label, value in [*details(finding), *pass_graphs(finding.entry), replay]:
        yield f"  {label + ':':<10}" + "\n            ".join(_clipped(value.splitlines()))


def _clipped(lines: Sequence[str]) -> list[str]:
    more = [f"... and {len(lines) - _SHOWN_LINES} more lines"] * (len(lines) > _SHOWN_LINES)
    return [*lines[:_SHOWN_LINES], *more]


def counts_line(name: str, counts: Counts) -> str:
    parts = [counted(counts.cases, "case"), f"{counts.compared:,} compared"]
    for label in ("unsupported", "inconclusive", "failed", "known", "unconfirmed"):
        if count := getattr(counts, label):
            parts.append(f"{count:,} {label}")
        if label == "inconclusive" and counts.unchanged:
            parts[-1] += f" ({counts.unchanged:,} left unchanged by the tool)"
    if counts.masked_share is not None:
        parts.append(f"{counts.masked_share:.1%} of elements masked")
    if counts.ops_known and counts.compared:
        reached = counts.ops_known.intersection(counts.ops_compared)
        parts.append(f"{len(reached)} of {len(counts.ops_known)} ops")
    if known := counts.passes_known:
        parts.append(f"{len(known) - len(counts.passes_never_fired)} of {len(known)} passes")
    return f"{printable(name)}: {', '.join(parts)}"


def status_line(findings: Collection[Finding]) -> str:
    return status_of_bugs(distinct_bugs(findings))


def status_of_bugs(bugs: Sequence[Sequence[Finding]]) -> str:
    """A bug that several targets reach counts once, under its most urgent status."""
    entries = sum(map(len, bugs))
    statuses = (["muted" if f.entry.muted else f.status for f in bug] for bug in bugs)
    counts = Counter(min(some, key=_STATUS_ORDER.index) for some in statuses)
    parts = [f"{counts[status]} {status}" for status in _STATUS_ORDER if counts[status]]
    parts += [f"in {entries} entries"] * (len(bugs) < entries)
    return f"findings: {', '.join(parts) or 'none'}"


def summary_lines(
    summary: Summary, flags: Sequence[str] = (), *, verbose: bool = False
) -> Iterator[str]:
    """A line for each target, and the worst new findings. `verbose` adds the lists."""
    for name, counts in summary.targets.items():
        yield counts_line(name, counts)
        lines = [setup_line(counts.setup)] * bool(counts.setup and (verbose or flags))
        lines += _lists(counts, summary.first_judged.get(name)) if verbose else ()
        lines += comparison_lines(counts, verbose=verbose)
        lines += changed_lines(counts, verbose=verbose)
        for reason, count in counts.reasons.most_common(3 if verbose or not counts.compared else 0):
            lines.append(f"not compared {count:,} times: {reason}")
        yield from (f"  {printable(line)}" for line in lines)
    news = [finding for finding in ranked(summary.findings) if finding.fails_the_run]
    groups = by_place(news)[: None if verbose else _FINDINGS_LISTED]
    for first, *others in groups:
        yield f"{first.status} {headline(first)}"
        if place := first_place(first.entry):
            yield f"    {printable(place)}"
        yield f"    {replay_command(first, flags)}"
        for other in others:
            path = printable(shown_path(other.path))
            yield f"    same place: {other.status} {headline(other)} {path}"
    if unlisted := len(news) - sum(map(len, groups)):
        yield f"and {unlisted} more, which `parityfuzz report` lists"
    yield from map(printable, summary.notices)
    if summary.exit_status == 1:  # else they are the errors
        yield from map(printable, summary.doubts)
    ending = "interrupted after" if summary.interrupted else "in"
    seed = "" if summary.seed is None else f", seed {summary.seed}"
    yield f"{status_line(summary.findings)} ({ending} {summary.seconds:.0f} s{seed})"


def _lists(counts: Counts, first_judged: float | None) -> Iterator[str]:
    if first_judged is not None:
        yield f"first case judged after {first_judged:.1f} s"
    if counts.steered:
        yield f"steered away from known bugs and refusals {counts.steered:,} times"
    groups = {
        "ops compared": sorted(counts.ops_compared),
        "ops refused": counts.never_compared,
        "ops never reached": counts.never_reached,
        "passes fired": sorted(counts.passes_fired),
        "passes never fired": counts.passes_never_fired,
    }
    for label, names in groups.items():
        if names:
            listed = f"{label} ({len(names)}): {' '.join(names)}"
            yield from textwrap.wrap(listed, 98, subsequent_indent="  ")
    yield from coverage_lines(counts)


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
