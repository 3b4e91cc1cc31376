"""Writes docs/bugs.md, the README's count and the package's known bugs. `make docs` runs this."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from parityfuzz.cases.verdict import Severity
from parityfuzz.checks.architectures import known_bugs
from parityfuzz.reports import markdown, text
from parityfuzz.reports.ranking import by_place, ranked
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import Entry
from parityfuzz.targets.catalog import find_target
from parityfuzz.triage.distinct_bugs import distinct_bugs, project_of

ROOT = Path(__file__).parent.parent
OURS = ("aligner", "materializer", "ggml", "ggml-cpp", "sidecar-ggml")
LOCKED = {
    canonicalize_name(name): version
    for name, version in re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "requirements.lock").read_text())
}
README_PART = re.compile(r"(?s)(?<=<!-- make docs -->\n).*?(?=<!-- end -->)")
INTRODUCTION = """# Bugs found

`make docs` writes this page from `corpus/`. Each entry's `repro.py` shows its bug, and each list is
[ranked](corpus.md#reach-and-rank), the most important first.

[The README's count](../README.md#figures) is of the bugs above the heading "Not counted". A run
drew each of them, and each lives in the release that `make setup` or `parityfuzz install` installs.
The triage that kept them as real and distinct is model-labelled, as are most titles. No upstream
maintainer has confirmed one unless its link says so.

A bug is listed under the package that experiments blame. Where they cannot tell, that
is the package which its target tests. A wrong sign in `bias - x @ W` is ordinary, and a crash on an
empty tensor is exotic. That is a mechanical rule about values, shapes and dtypes. It also calls
every field of a language model's config ordinary, whether or not a published model sets it."""
COLUMNS = {
    "ordinary": "Ordinary bugs",
    "ordinary wrong": "of which silently wrong",
    "met": "of which seen in real architectures",
    "exotic": "Exotic bugs",
}
# Each entry stands under the first of these that fits it.
NOT_COUNTED = {
    "In our own code": lambda entry: entry.target in OURS,
    "Fixed upstream": lambda entry: entry.state == "fixed",
    "Muted: intended or unspecified": lambda entry: entry.muted,
    "Missing features": lambda entry: entry.missing_feature,
    "Wishes for a better message": lambda entry: entry.failure.severity == Severity.POOR_MESSAGE,
    "Written, and not drawn by a run": lambda entry: entry.origin.seed is None,
    "Seen only at times": lambda entry: entry.state == "flaky",
    "Seen in another release": lambda entry: not is_of_the_locked_releases(entry),
}


def is_of_the_locked_releases(entry: Entry) -> bool:
    """A target with an environment of its own has its releases pinned in the catalog instead."""
    package = find_target(entry.target).packages[0]
    version = entry.versions[package].partition("+")[0]
    return LOCKED.get(canonicalize_name(package), version) == version


def reason_not_to_count(entry: Entry) -> str:
    return next((reason for reason, fits in NOT_COUNTED.items() if fits(entry)), "")


def bugs_that_count(findings: Sequence[Finding]) -> list[list[Finding]]:
    return distinct_bugs(one for one in findings if not reason_not_to_count(one.entry))


def by_package(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """One finding for each bug that counts. The package with the most ordinary bugs comes first."""
    groups: dict[str, list[Finding]] = {}
    for first, *_ in bugs_that_count(findings):
        groups.setdefault(project_of(first.entry), []).append(first)
    order = sorted(groups, key=lambda name: (-tally(groups[name])["ordinary"], name))
    return {name: groups[name] for name in order}


def tally(findings: Sequence[Finding]) -> Counter[str]:
    entries = [finding.entry for finding in findings]
    wrong = (e for e in entries if e.failure.severity == Severity.WRONG_RESULT)
    met = ["met" for entry in entries if entry.models]
    return Counter([*(e.reach for e in entries), *(f"{e.reach} wrong" for e in wrong), *met])


def headline(findings: Sequence[Finding]) -> str:
    groups = by_package(findings)
    total = tally([finding for group in groups.values() for finding in group])
    return (
        f"Runs have found [{total['ordinary'] + total['exotic']} bugs in {len(groups)} packages]"
        f"(docs/bugs.md) unaided, and {total['met']} of them are confirmed in pieces of\n"
        "[common architectures](docs/models.md).\n"
    )


def counts_by_package(findings: Sequence[Finding]) -> Iterator[str]:
    groups = by_package(findings)
    total = tally([finding for group in groups.values() for finding in group])
    rows = {name: tally(group) for name, group in groups.items()} | {"**All**": total}
    yield f"| Package | {' | '.join(COLUMNS.values())} |\n|---|{'--:|' * len(COLUMNS)}"
    for name, counts in rows.items():
        yield f"| {name} | {' | '.join(str(counts[key]) for key in COLUMNS)} |"


def table(findings: Sequence[Finding]) -> Iterator[str]:
    yield "| Target | Reach | Symptom | Entry | Place | Note |\n|---|---|---|---|---|---|"
    for finding in itertools.chain(*by_place(findings)):
        entry = finding.entry
        title = f"[{markdown.escaped(entry.headline)}](../{finding.path.relative_to(ROOT)})"
        title += f" ([upstream]({entry.link}))" * bool(entry.link)
        guilty = f"pass {entry.witness.blame.guilty_pass}" * bool(entry.witness.blame.guilty_pass)
        reach = [f"in {text.models(entry)}"] if entry.models else entry.oddities
        note = markdown.escaped(entry.muted or "; ".join(filter(None, [guilty, *reach])))
        place = markdown.escaped(text.first_place(entry))
        cells = entry.target, entry.reach, text.severity(entry), title, place, note
        yield f"| {' | '.join(cells)} |"


def bugs_page(findings: Sequence[Finding]) -> Iterator[str]:
    yield from (INTRODUCTION, "", *counts_by_package(findings))
    for package, group in by_package(findings).items():
        versions = {f.entry.versions.get(package, LOCKED.get(package, "")) for f in group}
        heading = f"## {package} {', '.join(sorted(filter(None, versions)))}"
        yield from ("", heading.rstrip(), "", *table(group))
    yield from ("", "## Not counted")
    if again := [one for _, *others in bugs_that_count(findings) for one in others]:
        yield from ("", f"### Counted under another target ({len(again)})", "", *table(again))
    for reason in NOT_COUNTED:
        if group := [one for one in findings if reason_not_to_count(one.entry) == reason]:
            yield from ("", f"### {reason} ({len(group)})", "", *table(group))


def pages() -> dict[Path, str]:
    findings, readme = ranked(Corpus(ROOT / "corpus").findings()), ROOT / "README.md"
    counts = headline(findings)
    known = known_bugs.known_bugs(finding.entry for finding in findings)
    return {
        ROOT / "parityfuzz/checks/architectures" / known_bugs.FILE.name: known_bugs.as_text(known),
        ROOT / "docs/bugs.md": "\n".join(bugs_page(findings)) + "\n",
        readme: README_PART.sub(lambda _: counts, readme.read_text()),
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
