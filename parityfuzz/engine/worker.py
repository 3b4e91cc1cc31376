"""The process in which a target runs cases. It is a fork of the target's server."""

import errno
import mmap
import os
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from parityfuzz.cases.base import Case, Record
from parityfuzz.engine import symptoms
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage_listeners

STAGE_BYTES = 64


class Observed(Record, frozen=True):
    observation: Any


class Refused(Record, frozen=True):
    reason: str
    ops: tuple[str, ...]


class Raised(Record, frozen=True):
    symptom: str
    message: str


class Unavailable(Record, frozen=True):
    reason: str


Reply = list[Observed | Refused] | Refused | Raised | Unavailable


class Worker:
    def __init__(self, target: Target[Any], connection: Connection, stage: mmap.mmap) -> None:
        self._target, self._connection, self._stage = target, connection, stage
        stage_listeners.append(self._publish_stage)
        # Or a target's own children would hold the connection open after a crash.
        os.register_at_fork(after_in_child=connection.close)
        _reseed()

    def serve_one(self) -> None:
        cases, packed = self._connection.recv()
        self._publish_stage("run")
        self._connection.send(self._run(cases, packed) if cases else [])

    def _publish_stage(self, name: str) -> None:
        # Shared memory, so that it can be read after a crash and costs no message before one.
        self._stage[:] = name.encode()[:STAGE_BYTES].ljust(STAGE_BYTES)

    def _run(self, cases: Sequence[Case], packed: bool) -> Reply:
        try:
            results = self._target.run_packed(cases) if packed else [self._target.run(cases[0])]
        except UnsupportedError as refusal:
            return _refused(refusal)
        except UnavailableError as error:
            return Unavailable(str(error))
        except BaseException as error:  # sys.exit in a library is its bug too
            if os.strerror(errno.ENOSPC) in str(error):
                return Unavailable(
                    "the disk that holds its temporary files is full: free some space"
                )
            return Raised(*symptoms.of_exception(error))
        return [_refused(r) if isinstance(r, UnsupportedError) else Observed(r) for r in results]


def _refused(refusal: UnsupportedError) -> Refused:
    return Refused(str(refusal) or "refused", refusal.ops)


def _reseed() -> None:
    """Forks share their generators' state, which would make a random failure look steady."""
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
