"""The order of findings: first the one that a real model is likeliest to meet, and not notice."""

from collections.abc import Iterable

from msgspec.structs import replace

from parityfuzz.cases.verdict import SLIGHT, Severity
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.store.titles import conditions

# Every model has weights, so a bug that needs one is no harder to meet.
_OF_A_WEIGHT = {"a constant operand", "a parameter", "a buffer"}


def is_a_bug(entry: Entry) -> bool:
    return not entry.missing_feature and entry.failure.severity != Severity.POOR_MESSAGE


def has_wrong_values(entry: Entry) -> bool:
    """Finite numbers differ, with no error. A wrong shape or dtype soon raises one further on."""
    has_numbers = "elements" in entry.failure.detail or entry.family == "architecture"
    return has_numbers and entry.failure.severity == Severity.WRONG_RESULT


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda f: (f.status == "fixed", *_order(f.entry), f.path))


def by_place(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Those with one likeliest function stand together, where the first of them stood."""
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        places = finding.entry.witness.places
        key = (replace(places[0], line=0), finding.status == "fixed") if places else position
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _order(entry: Entry) -> tuple[int, ...]:
    # A wrong shape or dtype soon raises an error further on, and last digits seldom matter.
    has_gross_values = "elements" in entry.failure.detail and SLIGHT not in entry.witness.manners
    return (
        bool(entry.muted),
        not is_a_bug(entry),
        not entry.models,
        entry.reach != "ordinary",
        entry.failure.severity,
        not has_gross_values,
        -len(entry.models or ()),
        len(set(conditions(entry.witness)) - _OF_A_WEIGHT),
    )
