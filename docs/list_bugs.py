"""Prints docs/bugs.md from the corpus. `make docs` runs this."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from parityfuzz.reports import markdown, text
from parityfuzz.reports.option_outcomes import option_outcomes
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.targets.catalog import find_target

ROOT = Path(__file__).parent.parent
OURS = ("aligner", "materializer", "ggml", "ggml-cpp", "sidecar-ggml")
INTRODUCTION = """# Bugs found

Generated from `corpus/` by `make docs`. Each entry's `repro.py` shows its bug. The triage that
kept these as real and distinct is model-labelled, and no upstream maintainer has confirmed one
unless its link says so.

"Options" names each option of the target that has a value under which the entry was seen to pass
or to be unsupported. `parityfuzz show ENTRY` also lists the others, with the values that fail.
"""


def table(findings: list[Finding]) -> Iterator[str]:
    yield "| Symptom | Bug | Options | State |\n|---|---|---|---|"
    for finding in text.ranked(findings):
        entry = finding.entry
        title = f"[{markdown.escaped(entry.headline)}](../{finding.path.relative_to(ROOT)})"
        upstream = f" ([upstream]({entry.link}))" if entry.link else ""
        symptom = entry.failure.severity.name.lower().replace("_", " ")
        state = f"muted: {markdown.escaped(entry.muted)}" if entry.muted else entry.state
        options = markdown.escaped(". ".join(option_outcomes(entry, decisive_only=True)))
        if entry.fails_with and not options:
            options = "fails with every value tried"
        yield f"| {symptom} | {title}{upstream} | {options} | {state} |"


def page() -> str:
    by_target: dict[str, list[Finding]] = {}
    for finding in Corpus(ROOT / "corpus").findings():
        by_target.setdefault(finding.entry.target, []).append(finding)
    theirs = [f for name, group in by_target.items() if name not in OURS for f in group]
    states = Counter("muted" if f.entry.muted else f.entry.state for f in theirs)
    lines = [
        INTRODUCTION,
        f"Third-party targets have {states['open'] + states['flaky']} live bugs, "
        f"{states['fixed']} that are fixed upstream, and {states['muted']} muted entries, "
        "which are not counted as bugs.",
    ]
    for name in sorted(by_target, key=lambda name: (name in OURS, name)):
        package = find_target(name).packages[0]
        versions = sorted({f.entry.versions[package] for f in by_target[name]})
        lines += ["", f"## {name} ({package} {', '.join(versions)})", "", *table(by_target[name])]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
