"""Servers that are forked from a starter, so that several targets pay for one import of torch."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import IO

from parityfuzz.sandbox.child import ENDING_SECONDS, Child, child_environment
from parityfuzz.worker import boot
from parityfuzz.worker.process import kill_group
from parityfuzz.worker.wire import Channel

Modules = tuple[str, ...]

# An import may read any variable, but for these: pytest changes the first for each test, and torch
# sets the second in our own process.
_UNREAD = {"PYTEST_CURRENT_TEST": "", "TORCHINDUCTOR_CACHE_DIR": ""}


class _Starter:
    """It imports the last of `modules`, in a fork of the starter of the others.

    It lasts as long as this process.
    """

    def __init__(self, modules: Modules, variables: Mapping[str, str], output: IO[bytes]) -> None:
        self._scratch = tempfile.mkdtemp(prefix="parityfuzz-")
        own = {**variables, "TMPDIR": self._scratch, boot.STARTER_VARIABLE: "1"}
        self.child = (
            ForkedChild(modules[:-1], variables, own, output)
            if modules[:-1]
            else Child([sys.executable, boot.__file__], own, output)
        )
        with suppress(ConnectionError):  # `close` says why it has ended
            self.child.connection.send(modules[-1])

    @property
    def has_ended(self) -> bool:
        return self.child.connection.poll(0)  # it never writes

    def close(self) -> int:
        status = self.child.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        return status


_starters: dict[object, _Starter] = {}
_asking = threading.RLock()


class ForkedChild:
    """Used as a `Child` is. Until the fork has happened, the starter stands for it."""

    def __init__(
        self,
        modules: Modules,
        imported_with: Mapping[str, str],
        environment: Mapping[str, str],
        output: IO[bytes],
    ) -> None:
        self._pid: int | None = None
        self._status: int | None = None
        self.connection, their_connection = Channel.pair()
        self._lifeline, their_lifeline = Channel.pair()
        key = modules, frozenset((child_environment(imported_with) | _UNREAD).items())
        with _asking, closing(their_connection), closing(their_lifeline):
            if key not in _starters or _starters[key].has_ended:
                _starters[key] = _Starter(modules, imported_with, output)
            self._starter: _Starter = _starters[key]
            request = self._starter.child.connection
            with suppress(ConnectionError):  # `close` says why it has ended
                request.send((child_environment(environment), os.getcwd(), output.name))
                request.send_channel(their_connection)
                request.send_channel(their_lifeline)

    @property
    def pid(self) -> int:
        if self._pid is None and not self._lifeline.closed and self._lifeline.poll(0):
            with suppress(EOFError, OSError):
                self._pid = self._lifeline.recv()
        return self._pid or self._starter.child.pid

    def close(self) -> int:
        """End the child, and return its exit status."""
        if self._status is None:
            with closing(self._lifeline):
                self._status = self._end()
        return self._status

    def _end(self) -> int:
        if self.pid == self._starter.child.pid:  # the fork will find that we are gone
            return self._starter.close() if self._lifeline.poll(0) else 0
        with suppress(ConnectionError):
            self._lifeline.send(None)
        if not self._lifeline.poll(ENDING_SECONDS):
            kill_group(self.pid)
        with suppress(EOFError, OSError):
            if self._lifeline.poll(ENDING_SECONDS):
                return int(self._lifeline.recv())
        return -signal.SIGKILL  # its starter is gone, so nobody can tell
