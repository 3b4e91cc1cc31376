"""Which of a target's entries a run replays, and when.

On a slow compiler a replay costs as much as ten new cases, and says nothing new while the packages
and the machine are those of the entry's last one.
"""

import hashlib
import random
from collections import deque
from collections.abc import Mapping, Sequence

from parityfuzz.campaign.history import History
from parityfuzz.settings import Settings
from parityfuzz.store import conditions
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.targets.catalog import TargetInfo

# Of a target's time. A package can be patched in place, so unchanged entries take turns too.
_DUE_SHARE, _TURN_SHARE = 0.5, 0.03


def _is_urgent(finding: Finding) -> bool:
    """Its bug is not among the known causes, so a case that met it first would count as new."""
    entry = finding.entry
    return entry.state == "fixed" or (entry.state == "open" and not entry.reduced)


class ReplayQueue:
    def __init__(self, findings: Sequence[Finding], history: History, settings: Settings) -> None:
        self._history, self._settings = history, settings
        self._last = history.replayed()
        turns = {name: number for number, name in enumerate(self._last)}
        shuffled = random.Random(settings.seed).sample(findings, len(findings))  # with no history
        # After the urgent ones, those that have waited longest.
        shuffled.sort(key=lambda one: (not _is_urgent(one), turns.get(one.entry.id, -1)))
        self._waiting = deque(shuffled)
        self.unreplayed = {finding.path: finding for finding in shuffled}
        self.total = len(shuffled)
        self._unchanged: set[str] = set()
        self._done: list[str] = []
        self._setup = ""
        self._seconds = 0.0

    def note_setup(self, info: TargetInfo, setup: Mapping[str, str]) -> None:
        """An adapter or a checkout may have changed under the same versions."""
        has_checkout = any(name.endswith("checkout") for name in setup)
        if info.packages and not info.is_adapter and not has_checkout:
            facts = sorted({**conditions.machine(), **setup}.items())
            self._setup = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
            entries = (one.entry for one in self._waiting if not _is_urgent(one))
            self._unchanged = {entry.id for entry in entries if self._is_unchanged(entry, setup)}
            self._waiting = deque(sorted(self._waiting, key=lambda one: not self.is_due(one)))

    def _is_unchanged(self, entry: Entry, setup: Mapping[str, str]) -> bool:
        if entry.state != "open" or entry.not_run or not entry.studied:
            return False
        if entry.id in self._last:
            return self._last[entry.id] == self._setup
        # On another machine than the entry's, a pass would prove no fix.
        versions = {name: one for name, one in entry.versions.items() if name != "parityfuzz"}
        return bool(versions) and versions.items() <= setup.items()

    def is_due(self, finding: Finding) -> bool:
        return finding.entry.id not in self._unchanged

    def has_its_turn(self, seconds_so_far: float) -> bool:
        """With no limit on time they all go first, so that a seed repeats."""
        if not self._waiting or _is_urgent(self._waiting[0]) or self._settings.time is None:
            return bool(self._waiting)
        share = _DUE_SHARE if self.is_due(self._waiting[0]) else _TURN_SHARE
        return self._seconds <= seconds_so_far * share

    def next(self) -> Finding | None:
        return self._waiting.popleft() if self._waiting else None

    def spent(self, seconds: float) -> None:
        self._seconds += seconds

    def note_replayed(self, finding: Finding) -> None:
        del self.unreplayed[finding.path]
        self._done.append(finding.entry.id)

    def save(self) -> None:
        if self._done:
            self._history.note_replayed(dict.fromkeys(self._done, self._setup))
