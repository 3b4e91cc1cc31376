"""The near side of a target's fork server: run cases there, and outlive whatever they do."""

import os
import select
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from parityfuzz.cases.base import BadInputError, Case
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.sandbox import releases
from parityfuzz.sandbox.child import Child, connection_pair
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.worker import symptoms
from parityfuzz.worker.loop import STAGE_BYTES, Mode, Observed, Raised, Refused, Unavailable
from parityfuzz.worker.process import describe_exit, kill_group
from parityfuzz.worker.server import SCRATCH_VARIABLE, Ready

_START_SECONDS = 600
_OUTPUT_TAIL = 16_000

Outcome = list[Observed | Refused] | Refused | Failure


class TargetError(BadInputError):
    """A target cannot start, or cannot go on."""


class OutOfTimeError(Exception):
    """The deadline came while a case still had time, so nothing is known of it."""


@dataclass(frozen=True)
class WorkerHandle:
    pid: int
    connection: Connection


class Sandbox:
    def __init__(self, info: TargetInfo, settings: Settings) -> None:
        """Start the server. It loads in the background until `ready` is called."""
        self._name = info.name
        self._workers: set[int] = set()
        environment = dict(info.environment)
        folders = [settings.path.resolve()] if settings.path else []
        if settings.release:
            folders.append(releases.install(*releases.parse_release(info, settings.release)))
        if folders:
            paths = [*map(str, folders), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self._scratch = Path(tempfile.mkdtemp(prefix="parityfuzz-"))
        environment[SCRATCH_VARIABLE] = str(self._scratch)
        for variable, name in ("TMPDIR", "tmp"), ("PARITYFUZZ_WORKER_CACHE", "cache"):
            (self._scratch / name).mkdir()
            environment[variable] = str(self._scratch / name)
        (self._scratch / "stage").write_bytes(b"run".ljust(STAGE_BYTES))
        self._output = (self._scratch / "output").open("a+b", buffering=0)
        self._server = Child("parityfuzz.worker.server", environment, self._output)
        self._server.connection.send(("load", info, settings.memory << 20))

    def ready(self) -> Ready:
        ready: Ready = self._answer("cannot start")
        return ready

    def ask(self, *request: Any) -> Any:
        """Call a method of the `Server`."""
        self._server.connection.send(request)
        return self._answer("cannot go on")

    def fork(self, guided_inputs: Path | None = None) -> WorkerHandle:
        ours, theirs = connection_pair()
        with theirs:
            self._server.connection.send(("fork", guided_inputs))
            reduction.send_handle(
                self._server.connection, theirs.fileno(), self._server.process.pid
            )
        pid = self._answer("cannot fork")
        self._workers.add(pid)
        return WorkerHandle(pid, ours)

    def end(self, worker: WorkerHandle) -> str:
        """End a worker, and say how it ended."""
        if worker.connection.closed:
            return ""
        ending: str = self.ask("reap", worker.pid)
        self._workers.remove(worker.pid)
        worker.connection.close()
        return ending

    def run(
        self,
        worker: WorkerHandle,
        cases: Sequence[Case],
        *,
        mode: Mode,
        timeout: float,
        deadline: float,
    ) -> Outcome:
        """The worker is ended if it crashes, hangs or meets the deadline."""
        left = deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError
        self._output.truncate(0)
        try:
            worker.connection.send((cases, mode))
            if not _readable(worker.connection, min(timeout, left)):
                self.end(worker)
                if left < timeout:
                    raise OutOfTimeError
                message = f"no answer within {timeout:g} s"
                return Failure("hang", self._stage(), "no answer", Severity.HANG, message)
            reply = worker.connection.recv()
        except (EOFError, OSError):
            symptom, message = symptoms.of_crash(self.end(worker), self._output_tail())
            return Failure("crash", self._stage(), symptom, Severity.CRASH, message)
        if isinstance(reply, Unavailable):
            raise TargetError(f"{self._name} cannot run: {reply.reason}")
        if isinstance(reply, Raised):
            return Failure(
                "error",
                self._stage(),
                reply.symptom,
                Severity.ERROR,
                reply.message,
                frames=reply.frames,
            )
        outcome: Outcome = reply
        return outcome

    def close(self) -> None:
        for pid in list(self._workers):  # the server does this too, unless it was killed
            kill_group(pid)
        self._server.close()
        self._server.connection.close()
        self._output.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _answer(self, trouble: str) -> Any:
        try:
            if not _readable(self._server.connection, _START_SECONDS):
                raise TargetError(f"{self._name} {trouble}: no answer in {_START_SECONDS} s")
            reply = self._server.connection.recv()
        except (EOFError, OSError):
            _, message = symptoms.of_crash(describe_exit(self._server.close()), self._output_tail())
            raise TargetError(f"{self._name} {trouble}: its process ended with {message}") from None
        if isinstance(reply, Unavailable):
            raise TargetError(f"{self._name} {trouble}: {reply.reason}")
        return reply

    def _stage(self) -> str:
        return (self._scratch / "stage").read_text(errors="replace").strip()

    def _output_tail(self) -> str:
        start = max(0, os.fstat(self._output.fileno()).st_size - _OUTPUT_TAIL)
        return os.pread(self._output.fileno(), _OUTPUT_TAIL, start).decode(errors="replace")


def _readable(connection: Connection, seconds: float) -> bool:
    # Connection.poll builds a selector for each call, which shows in the fastest targets' rate.
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(min(seconds, 2e6) * 1000))
