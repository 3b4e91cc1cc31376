"""The engine as tests use it: one case at a time, against a project's corpus."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from parityfuzz.cases.base import Case
from parityfuzz.engine.codec import encode_case
from parityfuzz.engine.config import load_settings
from parityfuzz.engine.corpus import Corpus, Finding, anchored
from parityfuzz.engine.entry import read_entry
from parityfuzz.engine.investigation import Investigation, option_facts
from parityfuzz.engine.messages import Replayed
from parityfuzz.engine.replay import replay
from parityfuzz.engine.rerun import adapter_is_here, target_of
from parityfuzz.engine.session import Session

_SPARE_BYTES = 3 << 30


class Properties:
    def __init__(self, root: Path) -> None:
        self._root, self._settings = root, load_settings(root)
        self._corpus = Corpus(root / self._settings.corpus)
        self._sessions: dict[str, Session] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._replayed: dict[Path, Replayed] = {}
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
        with self._session(target) as session:
            finding = self._examine(session, case)
        self._failed = (case, finding) if finding else None
        return finding

    def _examine(self, session: Session, case: Case) -> Finding | None:
        verdict = session.verdict(case)
        self._compared |= verdict.compared
        self._refusal = verdict.unsupported or verdict.inconclusive
        for failure in verdict.failures:
            entries = [finding.entry for finding in self._corpus.findings(session.info.name)]
            known = [entry.cause for entry in entries if entry.state != "fixed"]
            facts = session.family.facts(case) | option_facts(case)
            if any(cause.explains(failure, facts) for cause in known):
                continue
            investigation = Investigation(session, case, failure)
            entry = investigation.confirm()
            if entry and entry.state == "open":
                entry = investigation.reduce(self._settings.reduce_time, known)
            if entry and (finding := self._corpus.record(entry)).fails_the_run:
                return finding
        return None

    def replay(self, folder: Path) -> Replayed:
        """Once for each entry, by whichever thread asks first."""
        entry = read_entry(folder)
        target = target_of(entry, self._root)
        with self._session(target) as session:
            if folder not in self._replayed:
                self._replayed[folder] = replay(session, entry, quickly=True)
            return self._replayed[folder]

    def replay_ahead(self, folders: Sequence[Path]) -> None:
        """Put a second core to work, from the last entry back towards the tests."""

        def work() -> None:
            for folder in reversed(folders):
                if self._closed:
                    return
                with contextlib.suppress(Exception):  # the entry's own test meets it again
                    self.replay(folder)

        threading.Thread(target=work, daemon=True).start()

    @contextlib.contextmanager
    def _session(self, target: str) -> Iterator[Session]:
        with self._locks[target]:
            if target not in self._sessions:
                self._make_room()
                self._sessions[target] = Session(target, self._settings)
            yield self._sessions[target]

    def _make_room(self) -> None:
        """A target takes seconds to start, so each stays warm for as long as memory allows."""
        for target in list(self._sessions):
            if psutil.virtual_memory().available > _SPARE_BYTES:
                return
            if self._locks[target].acquire(blocking=False):
                self._close(target)
                self._locks[target].release()

    def _close(self, target: str) -> None:
        if session := self._sessions.pop(target, None):
            session.close()

    def close(self) -> None:
        self._closed = True
        for target in list(self._sessions):
            self._close(target)
