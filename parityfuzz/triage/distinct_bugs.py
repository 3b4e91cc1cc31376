"""One bug that two targets reach has an entry for each, and counts once."""

from collections.abc import Iterable

from parityfuzz.ops.table import computation
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.store.witness import Witness
from parityfuzz.triage.same_cause import same_cause


def project_of(entry: Entry) -> str:
    """The package to report it to. Where no experiment tells, the one that its target tests."""
    blamed = entry.witness.blame.project.partition(" (")[0]
    if (top := blamed.partition(".")[0]) in entry.versions:  # torch.onnx, but not llama.cpp
        return top
    if blamed and blamed != entry.target:  # else it may be installed by another name: apache-tvm
        return blamed
    is_adapter = ":" in entry.target  # its first package is only the framework that calls it
    return entry.target if is_adapter else next(iter(entry.versions), entry.target)


def release_of(entry: Entry) -> tuple[str, str]:
    """The blamed package by the name that pip has for it, and the release that showed the bug."""
    project = project_of(entry)
    package = project if project in entry.versions else next(iter(entry.versions), project)
    return package, entry.versions.get(package, "").partition("+")[0]


def distinct_bugs(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings of each bug, in the order given. Two of one target are never one bug."""
    bugs: list[list[Finding]] = []
    near: dict[tuple[str, object], dict[str, list[int]]] = {}  # positions, by their first target
    for finding in findings:
        entry = finding.entry
        groups = [near.setdefault((project_of(entry), mark), {}) for mark in _marks(entry)]
        others = (some for one in groups for name, some in one.items() if name != entry.target)
        candidates = (bugs[position] for position in sorted(set().union(*others)))
        if bug := next((bug for bug in candidates if _shows(entry, bug)), None):
            bug.append(finding)
        else:
            for group in groups:
                group.setdefault(entry.target, []).append(len(bugs))
            bugs.append([finding])
    return bugs


def _marks(entry: Entry) -> set[object]:
    """Only entries that share one are compared, or a large corpus would take minutes."""
    ops = (computation(op) for one in entry.all_witnesses for op in one.ops)
    return {*ops, *entry.witness.functions[:1], entry.headline}


def _shows(entry: Entry, bug: list[Finding]) -> bool:
    """A person joins two entries that the evidence leaves apart by giving them one title."""
    first = bug[0].entry
    pairs = ((a, b) for a in entry.all_witnesses for b in first.all_witnesses)
    return (
        (entry.studied and first.studied and entry.family == first.family)
        and (entry.state == "fixed") == (first.state == "fixed")
        and all(one.entry.target != entry.target for one in bug)
        and (entry.title == first.title != "" or any(_are_one(a, b) for a, b in pairs))
    )


def _are_one(one: Witness, other: Witness) -> bool:
    """Two targets run much code that they do not share, so a kernel's bug is no Python bug."""
    is_mixed = one.places and other.places and bool(one.functions) != bool(other.functions)
    return not is_mixed and same_cause(one, other)
