"""What a replay makes of a stored entry. `run`, `replay` and pytest all judge by this.

A change for the worse is written to its entry together with the mark `unreported`, which stays
until a summary has shown it.
"""

import contextlib
from collections.abc import Iterable
from typing import Any, Literal

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.cases.verdict import Failure
from parityfuzz.store.conditions import Difference
from parityfuzz.store.corpus import Finding, amend, stored
from parityfuzz.store.entry import Entry

_OF_A_LIFE = ("state", "unreported", "not_run", "environment", "models")


class Replayed(Record, frozen=True):
    """`differs`: its case fails in another way. `partly`: it passes, but another case fails."""

    result: Literal["reproduces", "flaky", "differs", "partly", "passes", "not run"]
    failure: Failure | None = None
    reason: str = ""
    other_case: tuple[dict[str, Any], dict[str, bytes]] | None = None  # encoded, to take its place
    differences: tuple[Difference, ...] = ()  # from the conditions that the bug was seen under
    is_unexplained: bool = False  # it differs, and none of the causes that were given explains that


def after_replay(before: Finding, replayed: Replayed, *, insist: bool = False) -> Finding:
    """Writes nothing. With `insist`, a pass is a fix unless a recorded limit was widened for it."""
    entry = before.entry
    caveats = [d for d in replayed.differences if not insist or (d.is_limit and d.is_recorded)]
    if replayed.result == "not run":
        entry, note = _not_run(entry, replayed), f"not run: {replayed.reason}"
    elif replayed.result != "passes":
        entry, note = _failing(entry, replayed), _note_of_a_failure(replayed)
    else:
        note = "" if entry.state == "fixed" else _caveat(replayed)
        if entry.state == "fixed" or not caveats:
            entry = replace(entry, state="fixed", unreported="", not_run="")
    finding = replace(stored(entry, before.path), note=note)
    if replayed.result == "not run" and finding.status == "fixed":
        return replace(finding, status="known")
    # What a run has yet to examine is reported until it has.
    awaits_a_run = replayed.is_unexplained or replayed.other_case is not None
    return replace(finding, status="regressed") if awaits_a_run else finding


def _not_run(entry: Entry, replayed: Replayed) -> Entry:
    if entry.not_run or not _speaks_for(entry, replayed):
        return entry
    reason = replayed.reason.partition("\n")[0] or "no reason was given"
    return replace(entry, not_run=reason, unreported=entry.unreported or "regressed")


def _failing(entry: Entry, replayed: Replayed) -> Entry:
    if entry.state == "fixed" or (entry.not_run and _speaks_for(entry, replayed)):
        # It is seen here now, so only a pass here will fix it again.
        moved = {d.name: d.here for d in replayed.differences if not d.is_limit}
        environment = {name: value for name, value in (entry.environment | moved).items() if value}
        state = "open" if entry.state == "fixed" else entry.state
        entry = replace(entry, models=entry.models or None)  # while it was fixed, none met it
        return replace(
            entry, state=state, unreported="regressed", not_run="", environment=environment
        )
    return replace(entry, state="flaky") if replayed.result == "flaky" else entry


def _speaks_for(entry: Entry, replayed: Replayed) -> bool:
    """A fixed entry must pass wherever its target runs. A live one may never have run here."""
    elsewhere = {d.name for d in replayed.differences if not d.is_limit}
    return "target" not in elsewhere if entry.state == "fixed" else not elsewhere


def _caveat(replayed: Replayed) -> str:
    return "; ".join(f"passes {difference}" for difference in replayed.differences)


def _note_of_a_failure(replayed: Replayed) -> str:
    if replayed.result == "differs" and replayed.failure:
        return f"now fails in another way: {replayed.failure.symptom}"
    if replayed.result != "partly":
        return ""
    if replayed.other_case is None:
        return f"its own case {_caveat(replayed)}, and this one fails:\n{replayed.reason}"
    return f"only partly mended: its own case passes, but this one fails:\n{replayed.reason}"


def write_change(before: Finding, after: Finding) -> None:
    """Raises BadInputError where the entry cannot be written."""
    new = {name: getattr(after.entry, name) for name in _OF_A_LIFE}
    changes = {name: value for name, value in new.items() if value != getattr(before.entry, name)}
    try:
        if changes:
            amend(after.path, **changes)
    except OSError as error:
        raise BadInputError(
            f"cannot record that {after.path} is {after.status}: {error.strerror}"
        ) from error


def mark_reported(findings: Iterable[Finding]) -> None:
    """Call it once a summary of `findings` has been written."""
    for finding in findings:
        if finding.entry.unreported:
            with contextlib.suppress(OSError, BadInputError):  # it is only reported once more
                amend(finding.path, unreported="")
