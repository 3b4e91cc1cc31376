"""The process in which a target runs cases. It is a fork of the target's server."""

import contextlib
import errno
import mmap
import os
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from parityfuzz.cases.base import Case, Record
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage_listeners
from parityfuzz.worker import symptoms

STAGE_BYTES = 64


class Observed(Record, frozen=True):
    observation: Any


class Refused(Record, frozen=True):
    reason: str
    ops: tuple[str, ...]


class Raised(Record, frozen=True):
    symptom: str
    message: str
    frames: tuple[str, ...]


class Unavailable(Record, frozen=True):
    reason: str


Mode = Literal["plain", "packed", "lowered ops"]
Reply = list[Observed | Refused] | Refused | Raised | Unavailable


class Worker:
    def __init__(self, target: Target[Any], connection: Connection, scratch: Path) -> None:
        self._target, self._connection, self._scratch = target, connection, scratch
        with (scratch / "stage").open("r+b") as file:
            self._stage = mmap.mmap(file.fileno(), STAGE_BYTES)
        self._module_count = len(sys.modules)
        stage_listeners.append(self._publish_stage)
        # Or a target's own children would hold the connection open after a crash.
        os.register_at_fork(after_in_child=connection.close)
        _reseed()

    def serve_one(self) -> None:
        cases, mode = self._connection.recv()
        self._publish_stage("run")
        reply = self._run(cases, mode) if cases else []
        self._publish_imports()
        self._connection.send(reply)

    def _publish_imports(self) -> None:
        """torch loads much of itself on first use. The server can do that once for all forks."""
        if len(sys.modules) > self._module_count:
            names = [name for name in list(sys.modules) if name.startswith("torch.")]
            self._module_count = len(sys.modules)
            with contextlib.suppress(OSError):
                (self._scratch / "imports").write_text("\n".join(names))

    def _publish_stage(self, name: str) -> None:
        # Shared memory, so that it can be read after a crash and costs no message before one.
        self._stage[:] = name.encode()[:STAGE_BYTES].ljust(STAGE_BYTES)

    def _run(self, cases: Sequence[Case], mode: Mode) -> Reply:
        try:
            one = self._target.run if mode == "plain" else self._target.lowered_ops
            results = self._target.run_packed(cases) if mode == "packed" else [one(cases[0])]
        except UnsupportedError as refusal:
            return _refused(refusal)
        except UnavailableError as error:
            return Unavailable(str(error))
        except BaseException as error:  # sys.exit in a library is its bug too
            if os.strerror(errno.ENOSPC) in str(error):
                return Unavailable(
                    "the disk that holds its temporary files is full: free some space"
                )
            return Raised(*symptoms.of_exception(error), symptoms.frames_of(error))
        return [_refused(r) if isinstance(r, UnsupportedError) else Observed(r) for r in results]


def _refused(refusal: UnsupportedError) -> Refused:
    return Refused(str(refusal) or "refused", refusal.ops)


def _reseed() -> None:
    """Forks share their generators' state, which would make a random failure look steady."""
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
