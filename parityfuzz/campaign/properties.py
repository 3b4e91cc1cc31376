"""The engine as tests use it: one case at a time, against a project's corpus."""

import contextlib
import itertools
import threading
from collections.abc import Sequence
from pathlib import Path

from parityfuzz.campaign.events import ignore
from parityfuzz.campaign.jobs import examining
from parityfuzz.campaign.jobs.cores import usable_cores
from parityfuzz.campaign.jobs.messages import Confirm, Reduce, Suspect
from parityfuzz.campaign.replaying import known_beside
from parityfuzz.campaign.target_findings import TargetFindings
from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import UNCHANGED
from parityfuzz.pyproject import load_settings
from parityfuzz.sandbox.session import Session
from parityfuzz.sandbox.sessions import Sessions
from parityfuzz.store.adapters import target_of
from parityfuzz.store.codec import encode_case
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import read_entry
from parityfuzz.store.lifecycle import Replayed, mark_reported
from parityfuzz.targets.adapter_paths import adapter_is_here, anchored
from parityfuzz.triage.replay import replay

_MOST_THREADS = 4  # the oracle runs in this process, so more would only wait for it


class Properties:
    def __init__(self, root: Path) -> None:
        self._root, self._settings = root, load_settings(root)
        self._corpus = Corpus(root / self._settings.corpus)
        self._sessions = Sessions()
        self._replayed: dict[Path, Replayed] = {}
        self._found: dict[str, TargetFindings] = {}
        self._raised: list[Finding] = []
        self._closed = False
        self.begin_test()

    def begin_test(self) -> None:
        self._compared, self._refusal = False, ""
        self._failed: tuple[Case, Finding] | None = None

    def why_nothing_was_compared(self) -> str:
        return "" if self._compared else self._refusal

    def new_finding(self, target: str, case: Case) -> Finding | None:
        """Run a case. A failure of a new cause is reduced and stored."""
        if self._failed:  # already reduced, so Hypothesis's own shrinking is given nothing to find
            return self._failed[1] if encode_case(case) == encode_case(self._failed[0]) else None
        if not adapter_is_here(target):
            target = anchored(target, self._root)
        with self._sessions.using(target, self._settings) as session:
            finding = self._examine(session, case)
        self._failed = (case, finding) if finding else None
        self._raised += filter(None, [finding])
        return finding

    def _examine(self, session: Session, case: Case) -> Finding | None:
        verdict = session.verdict(case)
        self._compared |= verdict.compared and not verdict.is_idle
        self._refusal = verdict.unsupported or verdict.inconclusive or UNCHANGED * verdict.is_idle
        for failure in verdict.failures:
            if session.info.name not in self._found:
                # A test adds new entries, but leaves the stored ones as they are.
                self._found[session.info.name] = TargetFindings(
                    self._corpus, session.info, ignore, stores=False
                )
            found = self._found[session.info.name]
            examined = examining.confirm(
                session, Confirm(Suspect(*encode_case(case), failure), found.known())
            )
            if examined.undecided:
                raise AssertionError(f"a failure could not be confirmed: {examined.undecided}")
            if examined.entry and examined.entry.state == "open":
                task = Reduce(Suspect.of(examined.entry), found.known(), found.unstudied())
                examined = examining.reduce(session, task)
            for entry in examined.studied:
                found.note_studied(entry)
            finding = examined.entry and found.add(examined.entry)
            if finding and finding.fails_the_run:
                return finding
        return None

    def replay(self, folder: Path) -> Replayed:
        """Once for each entry, by whichever thread asks first."""
        entry = read_entry(folder)
        target = target_of(entry, folder, self._root)
        with self._sessions.using(target, self._settings) as session:
            if folder not in self._replayed:
                replayed = replay(session, entry, quickly=True)
                if replayed.result == "differs":  # seldom, so the corpus is read only now
                    replayed = replay(session, entry, known_beside(folder, session.info))
                self._replayed[folder] = replayed
            return self._replayed[folder]

    def replay_ahead(self, folders: Sequence[Path]) -> None:
        """Put the other cores to work: a target each, from the last back towards the tests."""
        by_target = [list(group) for _, group in itertools.groupby(folders, lambda one: one.parent)]

        def work() -> None:
            with contextlib.suppress(IndexError):  # no target is left
                while True:
                    for folder in reversed(by_target.pop()):
                        if self._closed:
                            return
                        with contextlib.suppress(Exception):  # the entry's own test meets it again
                            self.replay(folder)

        for _ in range(min(usable_cores(), _MOST_THREADS)):
            threading.Thread(target=work, daemon=True).start()

    def mark_reported(self) -> None:
        mark_reported(self._raised)

    def close(self) -> None:
        self._closed = True
        self._sessions.close()
