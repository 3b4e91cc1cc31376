"""What the package knows of this project's corpus: enough to find each bug in a user's model."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from parityfuzz.cases.base import Record, replace
from parityfuzz.cases.verdict import Failure
from parityfuzz.store.adapters import target_of
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.store.witness import Witness

FILE = Path(__file__).with_name("known_bugs.jsonl")  # docs/list_bugs.py writes it


class KnownBug(Record, frozen=True):
    target: str
    id: str
    title: str
    seen_with: str  # the target's package, and its version
    witnesses: tuple[Witness, ...]
    missing_feature: bool = False
    link: str = ""
    models: tuple[str, ...] | None = None


def known_bugs(entries: Iterable[Entry]) -> list[KnownBug]:
    """Those that live, are not muted, and have a trigger that a model could have."""
    return [
        KnownBug(
            entry.target,
            entry.id,
            entry.headline,
            next(map(" ".join, entry.versions.items()), ""),
            tuple(map(_without_its_case, entry.all_witnesses)),
            entry.missing_feature,
            entry.link,
            entry.models,
        )
        for entry in entries
        if entry.family == "graph" and entry.studied and entry.state == "open" and not entry.muted
    ]


def with_entries(bugs: Iterable[KnownBug], findings: Iterable[Finding]) -> list[KnownBug]:
    """A user's corpus has the last word on each bug that it holds, also where it mutes one."""
    entries = [replace(one.entry, target=target_of(one.entry, one.path)) for one in findings]
    held = {(entry.target, entry.id) for entry in entries}
    return [*(bug for bug in bugs if (bug.target, bug.id) not in held), *known_bugs(entries)]


def _without_its_case(witness: Witness) -> Witness:
    old, options = witness.failure, witness.stored_case.get("options")
    return Witness(
        failure=Failure(old.kind, old.stage, old.symptom, old.severity, frames=old.frames[-1:]),
        places=witness.functions[:1] or None,
        ops=witness.ops,
        trigger=witness.trigger,
        cures=witness.cures,
        manners=witness.manners,
        facts=(),
        stored_case={"options": options} if options else {},
    )


def as_text(bugs: Iterable[KnownBug]) -> str:
    in_order = sorted(bugs, key=lambda bug: (bug.target, bug.id))
    return msgspec.json.Encoder().encode_lines(in_order).decode()


def shipped_bugs() -> list[KnownBug]:
    return msgspec.json.Decoder(KnownBug).decode_lines(FILE.read_bytes())
