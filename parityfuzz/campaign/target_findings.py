"""One target's findings during a run: what is stored, and what its listener has been told."""

from pathlib import Path

from msgspec.structs import replace

from parityfuzz.campaign.events import Found, Listener, Notice
from parityfuzz.campaign.jobs.messages import Suspect
from parityfuzz.store import lifecycle
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import Cause, Entry
from parityfuzz.store.lifecycle import Replayed


class TargetFindings:
    def __init__(self, corpus: Corpus, target: str, listener: Listener) -> None:
        self._corpus, self._listener = corpus, listener
        self._findings = {finding.path: finding for finding in corpus.findings(target)}
        self._twins: list[Cause] = []  # further triggers of stored causes

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Of the live, reduced entries."""
        live = (f.entry for f in self.findings if f.status in ("new", "known", "regressed"))
        return (*(entry.cause for entry in live if entry.reduced), *self._twins)

    def explanation(self, suspect: Suspect) -> Cause | None:
        return next((c for c in self.causes if c.explains(suspect.failure, suspect.facts)), None)

    def note_replay(self, before: Finding, replayed: Replayed, *, store: bool) -> Finding:
        finding = lifecycle.after_replay(before, replayed, store=store)
        self._findings[finding.path] = finding
        if finding.status != before.status:
            self._listener(Found(finding))
        return finding

    def add(self, entry: Entry, replacing: Path | None = None) -> Finding | None:
        """Store `entry`, in place of its unreduced form. None where its cause was stored."""
        earlier = self._findings[replacing] if replacing else None
        if earlier:
            notes = {name: getattr(earlier.entry, name) for name in ("title", "link", "muted")}
            entry = replace(entry, **notes)
        try:
            finding = self._corpus.record(entry, replacing)
        except OSError:
            unsaved = Finding(entry, self._corpus.path_of(entry), "new", "it was not saved")
            self._findings[unsaved.path] = unsaved  # for the summary
            self._listener(Notice("this finding could not be saved:"))
            self._listener(Found(unsaved))
            raise
        if entry.reduced and not finding.entry.cause.explains(entry.failure, entry.facts):
            self._twins.append(entry.cause)
        if earlier:
            del self._findings[earlier.path]
            if earlier.status == "known":  # an earlier run has reported it
                finding = replace(finding, status="known")
        if self._findings.setdefault(finding.path, finding) is not finding:
            return None
        if finding.status == "known":
            return None
        if not is_unfinished(finding):
            self._listener(Found(finding))
        return finding

    def discard(self, unreduced: Path) -> None:
        self._corpus.discard(unreduced)
        del self._findings[unreduced]

    def announce_unfinished(self) -> None:
        for finding in filter(is_unfinished, self.findings):
            self._listener(Found(finding))


def is_unfinished(finding: Finding) -> bool:
    """Found by this run, and not yet reduced: it may still turn out to be a known cause."""
    return finding.status == "new" and not finding.entry.reduced
