"""Writes docs/bugs.md, the README's count and the package's known bugs. `make docs` runs this."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from parityfuzz.cases.verdict import Severity
from parityfuzz.checks.architectures import known_bugs
from parityfuzz.reports import markdown, text
from parityfuzz.reports.ranking import by_place, has_wrong_values, ranked
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.triage.distinct_bugs import distinct_bugs, project_of, release_of

ROOT = Path(__file__).parent.parent
NEWEST_FILE, AUDIT_FILE = ROOT / "benchmarks/newest.json", ROOT / "benchmarks/audit.jsonl"
OURS = ("aligner", "materializer", "ggml", "ggml-cpp", "sidecar-ggml")
README_PART = re.compile(r"(?s)(?<=<!-- make docs -->\n).*?(?=<!-- end -->)")
INTRODUCTION = """# Bugs found

`make docs` writes this page from `corpus/`. Each entry's `repro.py` shows its bug, and each list is
[ranked](corpus.md#reach-and-rank), the most important first.

[The README's count](../README.md#figures) is of the bugs above the heading "Not counted". A run
drew each of them, and each lives in the newest release of its package that pip listed for Python
3.11 on {date}. `python -m benchmarks.newest` looks those up, and replays there the entries that
an older release showed. A bug that several targets reach counts once. The triage is model-labelled,
as are most titles, and no upstream maintainer has confirmed a bug unless its link says so.

A bug is listed under the package that experiments blame. Where they cannot tell, that is the
package which its target tests. Real architectures meet a bug if
[a piece of one fails by it](models.md). That is tried for graphs alone, so no bug of a language
model's config counts as met. "Wrong values" leaves out wrong shapes and dtypes, and results that
differ only in NaN or infinity. An exotic bug needs a rare value, shape or dtype, such as an empty
tensor."""
AUDIT = """## Audit

`python -m benchmarks.audit` draws {size} of the counted bugs by a seed. The sample was fixed first,
and then each bug was read against its package's source. `benchmarks/audit.jsonl` has the labels,
which are model-labelled, each with its reason. A reason says so where native code was not read.
A duplicate counts for nothing here, though one entry of its pair is a distinct bug."""
LABELS = {
    "real": "A real bug of its package, which no other counted entry shows",
    "duplicate": "A real bug, but one edit would mend another counted entry too",
    "misplaced": "A real bug, but of another package",
    "intended": "Intended, or a known trade for speed",
    "refusal": "A loud refusal, or a missing feature",
    "ours": "Our own fault",
}
COLUMNS = (
    "Met by real architectures",
    "with wrong values",
    "Others",
    "with wrong values",
    "exotic",
)
NOT_IN_THE_NEWEST = "Gone from the newest release, or not yet replayed there"
# Each finding stands under the first of these that fits it.
NOT_COUNTED = {
    "In our own code": lambda f: f.entry.target in OURS,
    "Fixed upstream": lambda f: f.entry.state == "fixed",
    "Muted: intended or unspecified": lambda f: f.entry.muted,
    "Missing features": lambda f: f.entry.missing_feature,
    "Wishes for a better message": lambda f: f.entry.failure.severity == Severity.POOR_MESSAGE,
    "Written, and not drawn by a run": lambda f: f.entry.origin.seed is None,
    "Seen only at times": lambda f: f.entry.state == "flaky",
    NOT_IN_THE_NEWEST: lambda f: not lives_in_the_newest(f),
}


class Newest(msgspec.Struct, omit_defaults=True):
    release: str
    date: str  # on which pip listed it
    replayed: dict[str, str] = {}  # what each entry of an older release did on it


class Audited(msgspec.Struct):
    entry: str
    label: Literal[tuple(LABELS)]
    reason: str


NEWEST = msgspec.json.decode(NEWEST_FILE.read_bytes(), type=dict[str, Newest])
AUDITED = msgspec.json.Decoder(Audited).decode_lines(AUDIT_FILE.read_bytes())


def name_of(finding: Finding) -> str:
    return f"{finding.path.parent.name}/{finding.path.name}"


def lives_in_the_newest(finding: Finding) -> bool:
    package, release = release_of(finding.entry)
    if not (newest := NEWEST.get(package)):
        return False
    return release == newest.release or newest.replayed.get(name_of(finding)) == "reproduces"


def all_findings() -> list[Finding]:
    return ranked(Corpus(ROOT / "corpus").findings())


def reason_not_to_count(finding: Finding) -> str:
    return next((reason for reason, fits in NOT_COUNTED.items() if fits(finding)), "")


def bugs_that_count(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Of ranked findings, so a bug that real architectures meet has such a finding first."""
    return distinct_bugs(one for one in findings if not reason_not_to_count(one))


def by_package(bugs: Sequence[Finding]) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for bug in bugs:
        groups.setdefault(project_of(bug.entry), []).append(bug)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])))


def tally(bugs: Sequence[Finding]) -> tuple[int, ...]:
    """As COLUMNS names them."""
    met = [bug.entry for bug in bugs if bug.entry.models]
    others = [bug.entry for bug in bugs if not bug.entry.models]
    wrong = [sum(map(has_wrong_values, some)) for some in (met, others)]
    return len(met), wrong[0], len(others), wrong[1], sum(e.reach == "exotic" for e in others)


def headline(bugs: Sequence[Finding]) -> str:
    met, met_wrong, others, others_wrong, _ = tally(bugs)
    real = sum(one.label == "real" for one in AUDITED)
    return (
        f"Unaided, runs have found [{met} bugs that real architectures meet](docs/bugs.md), "
        f"{met_wrong} of them with silently wrong\n"
        f"values, and {others} more, {others_wrong} of them with wrong values. "
        f"All live in the newest releases of {len(by_package(bugs))} packages.\n"
        f"In [an audit](docs/bugs.md#audit) of {len(AUDITED)} drawn at random, {real} were judged "
        "real and distinct bugs of their\npackage (model-labelled).\n"
    )


def counts_by_package(bugs: Sequence[Finding]) -> Iterator[str]:
    yield f"| Package | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}"
    for name, group in (by_package(bugs) | {"**All**": bugs}).items():
        yield f"| {name} | {' | '.join(map(str, tally(group)))} |"


def audit_table() -> Iterator[str]:
    counts = Counter(one.label for one in AUDITED)
    yield "| Label | Bugs |\n|---|--:|"
    yield from (f"| {meaning} | {counts[label]} |" for label, meaning in LABELS.items())


def table(findings: Sequence[Finding]) -> Iterator[str]:
    yield "| Target | Reach | Symptom | Entry | Place | Note |\n|---|---|---|---|---|---|"
    for finding in itertools.chain(*by_place(findings)):
        entry = finding.entry
        title = f"[{markdown.escaped(entry.headline)}](../corpus/{name_of(finding)})"
        title += f" ([upstream]({entry.link}))" * bool(entry.link)
        guilty = f"pass {entry.witness.blame.guilty_pass}" * bool(entry.witness.blame.guilty_pass)
        reach = [f"in {text.models(entry)}"] if entry.models else entry.oddities
        note = markdown.escaped(entry.muted or "; ".join(filter(None, [guilty, *reach])))
        place = markdown.escaped(text.first_place(entry))
        cells = entry.target, entry.reach, text.symptom(entry), title, place, note
        yield f"| {' | '.join(cells)} |"


def bugs_page(findings: Sequence[Finding], counted: Sequence[list[Finding]]) -> Iterator[str]:
    bugs = [first for first, *_ in counted]
    yield INTRODUCTION.format(date=min(newest.date for newest in NEWEST.values()))
    yield from ("", *counts_by_package(bugs))
    yield from ("", AUDIT.format(size=len(AUDITED)), "", *audit_table())
    yield from ("", "## Met by real architectures", "", *table([x for x in bugs if x.entry.models]))
    for package, group in by_package([bug for bug in bugs if not bug.entry.models]).items():
        name, _ = release_of(group[0].entry)
        release = f"(in {name} {{}})" if name != package else "{}"
        yield from ("", f"## {package} {release.format(NEWEST[name].release)}", "", *table(group))
    yield from ("", "## Not counted")
    if again := [one for _, *others in counted for one in others]:
        yield from ("", f"### Counted under another target ({len(again)})", "", *table(again))
    for reason in NOT_COUNTED:
        if group := [one for one in findings if reason_not_to_count(one) == reason]:
            yield from ("", f"### {reason} ({len(group)})", "", *table(group))


def pages() -> dict[Path, str]:
    findings, readme = all_findings(), ROOT / "README.md"
    counted = bugs_that_count(findings)
    counts = headline([first for first, *_ in counted])
    known = known_bugs.known_bugs(finding.entry for finding in findings)
    return {
        ROOT / "parityfuzz/checks/architectures" / known_bugs.FILE.name: known_bugs.as_text(known),
        ROOT / "docs/bugs.md": "\n".join(bugs_page(findings, counted)) + "\n",
        readme: README_PART.sub(lambda _: counts, readme.read_text()),
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
