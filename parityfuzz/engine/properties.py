"""The engine as tests use it: one case at a time, against a project's corpus."""

import contextlib
from pathlib import Path

from parityfuzz.cases.base import Case
from parityfuzz.engine.codec import encode_case
from parityfuzz.engine.config import load_settings
from parityfuzz.engine.corpus import Corpus, Finding
from parityfuzz.engine.entry import Entry
from parityfuzz.engine.investigation import Investigation, option_facts
from parityfuzz.engine.messages import Replayed
from parityfuzz.engine.replay import replay
from parityfuzz.engine.rerun import target_of
from parityfuzz.engine.session import Sessions


class Properties:
    def __init__(self, root: Path) -> None:
        self._root, self._settings = root, load_settings(root)
        self._corpus = Corpus(root / self._settings.corpus)
        self._sessions = Sessions()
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
        with contextlib.chdir(self._root):  # an adapter's path starts there
            finding = self._examine(target, case)
        self._failed = (case, finding) if finding else None
        return finding

    def _examine(self, target: str, case: Case) -> Finding | None:
        session = self._sessions.get(target, self._settings)
        verdict = session.verdict(case)
        self._compared |= verdict.compared
        self._refusal = verdict.unsupported or verdict.inconclusive
        for failure in verdict.failures:
            entries = [finding.entry for finding in self._corpus.findings(target)]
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

    def replay(self, entry: Entry) -> Replayed:
        with contextlib.chdir(self._root):
            return replay(self._sessions.get(target_of(entry), self._settings), entry)

    def close(self) -> None:
        self._sessions.close()
