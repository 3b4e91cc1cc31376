"""Sessions by target. A target takes seconds to start, so each stays warm while memory allows."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator

import psutil

from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo

_SPARE_BYTES = 3 << 30


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session] = {}  # the least recently used first
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @contextlib.contextmanager
    def using(self, target: str | TargetInfo, settings: Settings) -> Iterator[Session]:
        """The target's session, for one thread at a time."""
        name = target if isinstance(target, str) else target.name
        with self._locks[name]:
            if name in self._open and self._open[name].settings != settings:
                self.discard(name)
            if name not in self._open:
                self._make_room()
                self._open[name] = Session(target, settings)
            self._open[name] = self._open.pop(name)
            yield self._open[name]

    def _make_room(self) -> None:
        for name in list(self._open):
            if psutil.virtual_memory().available > _SPARE_BYTES:
                return
            if self._locks[name].acquire(blocking=False):
                self.discard(name)
                self._locks[name].release()

    def discard(self, name: str) -> None:
        if session := self._open.pop(name, None):
            session.close()

    def close(self) -> None:
        for name in list(self._open):
            self.discard(name)
