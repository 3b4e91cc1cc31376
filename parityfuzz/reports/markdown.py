"""Markdown: a job's summary, and an entry as a bug report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote

from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.reports import changes, text
from parityfuzz.reports.comparison import comparison_lines
from parityfuzz.reports.option_outcomes import option_outcomes
from parityfuzz.reports.ranking import by_place, ranked
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry

_SYNTAX = re.compile(r"[\\`*_{}\[\]<>|#!~&@$]|:(?=//)|(?<=www)\.")
_VERBS = {
    "mismatch": "gives a wrong result",
    "crash": "crashes",
    "error": "raises an error",
    "hang": "hangs",
    "contract": "breaks its contract",
}


def run_summary(summary: Summary) -> str:
    notices = ["The run was interrupted."] * summary.interrupted + summary.notices
    if summary.exit_status == 1:  # else they are the errors
        notices += summary.doubts
    return job_summary(summary.findings, summary.targets, list(text.error_lines(summary)), notices)


def job_summary(
    findings: Sequence[Finding],
    targets: Mapping[str, Counts],
    errors: Sequence[str] = (),
    notices: Sequence[str] = (),
) -> str:
    lines = ["## parityfuzz", ""]
    for label, messages in ("**Error:**", errors), ("Notice:", notices):
        lines += [f"{label} {escaped(message)}\n" for message in messages]
    lines += [text.status_line(findings).capitalize(), ""]
    if targets:
        lines += ["| Target | Cases | Compared | Unsupported |", "|---|--:|--:|--:|"]
        for name, counts in targets.items():
            lines.append(_row(escaped(name), counts.cases, counts.compared, counts.unsupported))
        lines.append("")
        for name, counts in targets.items():
            lines += [f"{escaped(f'{name}: {line}')}\n" for line in comparison_lines(counts)]
            lines += _changes(name, counts)
    if findings:
        lines += [
            "| Status | Target | Kind | Finding | Place | Entry |",
            "|---|---|---|---|---|---|",
        ]
    for first, *others in by_place(sorted(ranked(findings), key=lambda f: not f.fails_the_run)):
        lines.append(_finding_row(first, text.first_place(first.entry)))
        lines += (_finding_row(other, "the same") for other in others)
    return "\n".join(lines).rstrip() + "\n"


def _changes(target: str, counts: Counts) -> Iterator[str]:
    if counts.diff is None:
        return
    heads = "Outcome", "Lines run", "Lines not run", "Conditions that went one way"
    yield _row(f"Changed, for {escaped(target)}", *heads)
    yield "|---|---|---|---|---|"
    for reach in counts.diff.reaches():
        words = map(escaped, (changes.name(reach), changes.outcome(reach, counts.diff)))
        lines = reach.lines_run, reach.lines_not_run, reach.one_way
        yield _row(*words, *map(changes.spans, lines))
    yield ""


def _finding_row(finding: Finding, place: str) -> str:
    entry = finding.entry
    title = escaped(entry.headline)
    if link := text.web_link(entry.link):
        title += f" ([tracked]({quote(link, safe=':/?#=&%')}))"
    status = finding.status + ", muted" * bool(entry.muted)
    kind = f"{entry.reach} {text.severity(entry)}"
    return _row(status, escaped(entry.target), kind, title, escaped(place), f"`{entry.id}`")


def bug_report(finding: Finding) -> str:
    entry = finding.entry
    details = [(label, value) for label, value in text.details(finding) if label != "options"]
    facts = "\n".join(f"{label}: {value}" for label, value in details)
    options = "\n".join(f"- {escaped(line)}" for line in option_outcomes(entry))
    setup = "\n".join(
        f"{name} {value}" for name, value in (entry.versions | entry.environment).items()
    )
    script = entry.files.get("repro.py", b"").decode(errors="replace")
    data_files = [name for name in entry.files if name != "repro.py" and name in script]
    parts = [
        f"# {escaped(entry.headline)}",
        f"{escaped(entry.target)} {_VERBS[entry.failure.kind]} on this program:",
        _fenced("\n".join(entry.program)),
        _fenced(facts) if facts else "",
        f"With the target's options changed one at a time:\n\n{options}" if options else "",
        "## To reproduce",
        "This script exits non-zero while the bug lives."
        + "".join(f" It reads {escaped(name)}, attached." for name in data_files),
        _fenced(script, "python"),
        _adapter_note(entry),
        *_around_the_pass(entry),
        *_stacks(entry),
        "## Versions",
        _fenced(setup),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _adapter_note(entry: Entry) -> str:
    """The adapter is the user's own code, and may hold a token. So it is only named."""
    name = entry.target.partition(":")[2].rpartition(":")[0]
    return f"It loads the adapter {escaped(name)}, which is not shown here." if name else ""


def _around_the_pass(entry: Entry) -> Iterator[str]:
    for label, graph in text.pass_graphs(entry):
        yield f"## The graph {label} {escaped(entry.witness.blame.guilty_pass)}"
        yield _fenced(graph)


def _stacks(entry: Entry) -> Iterator[str]:
    for key, title in ("python_stack", "Python stack"), ("native_stack", "Native stack"):
        if isinstance(lines := entry.failure.detail.get(key), list):
            yield f"## {title}, the innermost call last"
            yield _fenced("\n".join(map(str, lines)))


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def escaped(words: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", " ".join(text.printable(words).split()))


def _fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{text.printable(code).rstrip()}\n{fence}"
