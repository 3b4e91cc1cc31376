"""The near side of a target's fork server: run cases there, and outlive whatever they do."""

import contextlib
import os
import pickle
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from parityfuzz.cases.base import BadInputError, Case
from parityfuzz.cases.trace import Lines, Trace
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.sandbox import crashes, launching
from parityfuzz.sandbox.child import Child
from parityfuzz.sandbox.starters import ForkedChild
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.worker import boot, symptoms
from parityfuzz.worker.loop import (
    MOMENT_SECONDS,
    STAGE_BYTES,
    Mode,
    Observed,
    Raised,
    Refused,
    Reply,
    Request,
    Unavailable,
)
from parityfuzz.worker.process import describe_exit, kill_group
from parityfuzz.worker.server import SCRATCH_VARIABLE, Ready
from parityfuzz.worker.wire import Channel, WireError

_START_SECONDS = 600
_PATROL_SECONDS = 0.1
_DYING_SECONDS = 2.0  # for a process that has crashed, to write its stacks
_OUTPUT_TAIL, _OUTPUT_LIMIT = 16_000, 1 << 20
_GROWTH_LIMIT = 400 << 20  # of a worker's memory, and of its temporary files

Outcome = list[Observed | Refused] | Refused | Failure


class TargetError(BadInputError):
    """A target cannot start, or cannot go on."""


class OutOfTimeError(Exception):
    """The deadline came while a case still had time, so nothing is known of it."""


@dataclass
class WorkerHandle:
    pid: int
    connection: Channel
    over_memory: bool = False


class Sandbox:
    def __init__(self, info: TargetInfo, settings: Settings, watched: Sequence[str] = ()) -> None:
        """Start the server. It loads in the background until `ready` is called."""
        launch = launching.launch_of(info, settings)
        self._info, self._notes = launch.info, launch.notes
        self._memory_limit = settings.memory << 20
        self._workers: set[int] = set()
        self._next_patrol = 0.0
        self._checkout_is_unproven = bool(settings.path)
        environment = dict(launch.variables)
        self._scratch = Path(tempfile.mkdtemp(prefix="parityfuzz-"))
        for name in ("tmp", "cache", "crashes", "imported"):
            (self._scratch / name).mkdir()
        environment[SCRATCH_VARIABLE] = str(self._scratch)
        environment["TMPDIR"] = str(self._scratch / "tmp")
        environment["PARITYFUZZ_WORKER_CACHE"] = str(self._scratch / "cache")
        (self._scratch / "stage").write_bytes(b"run".ljust(STAGE_BYTES) + b"\0")
        self._output = (self._scratch / "output").open("a+b", buffering=0)
        self._marks = (self._scratch / "marks").open("w+b", buffering=0)  # read after each case
        self._server = (
            ForkedChild(info.starts_from, info.environment, environment, self._output)
            if launch.has_a_starter
            else Child([launch.python, boot.__file__], environment, self._output)
        )
        with contextlib.suppress(ConnectionError):  # `ready` says why it has ended
            how = self._info, self._notes
            self._server.connection.send(
                ("load_watched", *how, watched) if watched else ("load", *how)
            )

    def ready(self) -> Ready:
        ready: Ready = self._answer("cannot start")
        self._spawns = ready.spawns
        self.take_lines()  # those of loading are no case's
        return ready

    def ask(self, *request: Any) -> Any:
        """Call a method of the `Server`."""
        self._server.connection.send(request)
        return self._answer("cannot go on")

    def fork(self, *, probed: bool = False) -> WorkerHandle:
        """Start a worker, by a fork unless the target wants it spawned."""
        ours, theirs = Channel.pair()
        with contextlib.closing(theirs):
            self._server.connection.send(("spawn",) if self._spawns else ("fork", probed))
            self._server.connection.send_channel(theirs)
        worker = WorkerHandle(self._answer("cannot start a worker"), ours)
        self._workers.add(worker.pid)
        if self._spawns:  # waited for here, so that loading never counts against a case's time
            ours.send(("load", self._info, self._notes))
            self._answer("cannot start a worker", worker)
            if probed:
                ours.send(("probe",))
                self._answer("cannot start a worker", worker)
            ours.send(("work", probed))
        return worker

    def end(self, worker: WorkerHandle) -> str:
        """End a worker, and say how it ended."""
        if worker.connection.closed:
            return ""
        ending: str = self.ask("reap", worker.pid)
        self._workers.remove(worker.pid)
        worker.connection.close()
        self._crash_file(worker.pid).unlink(missing_ok=True)
        return "over the memory limit" if worker.over_memory else ending

    def is_worn(self, worker: WorkerHandle) -> bool:
        """Whether a worker has leaked enough memory or files to be replaced."""
        growth = _resident(worker.pid) - _resident(self._server.pid)
        return bool(max(growth, self.ask("litter")) > _GROWTH_LIMIT)

    def run(
        self,
        worker: WorkerHandle,
        cases: Sequence[Case],
        *,
        mode: Mode,
        timeout: float,
        deadline: float,
        traced: tuple[str, ...] = (),
        watched: tuple[str, ...] = (),
    ) -> Outcome:
        """The worker is ended if it crashes, hangs or meets the deadline."""
        request = Request(cases, mode, traced=traced, watched=watched)
        return self._outcome(self._reply(worker, request, timeout, deadline))

    def take_trace(self) -> Trace:
        """That of the last traced run. Empty if it crashed in its first stage."""
        return self._take("trace")

    def take_lines(self) -> Lines:
        """Likewise, of the last watched run."""
        return self._take("lines")

    def _take(self, name: str) -> dict[Any, Any]:
        with contextlib.suppress(FileNotFoundError):
            content: dict[Any, Any] = pickle.loads((self._scratch / name).read_bytes())
            (self._scratch / name).unlink()
            return content
        return {}

    def take_marks(self) -> list[int]:
        """The places of those that probes have set, which are then cleared."""
        marks = os.pread(self._marks.fileno(), os.fstat(self._marks.fileno()).st_size, 0)
        os.pwrite(self._marks.fileno(), bytes(len(marks)), 0)
        return [found.start() for found in re.finditer(b"\1", marks)]

    def run_in_turn(
        self,
        worker: WorkerHandle,
        cases: Sequence[Case],
        *,
        mode: Mode,
        timeout: float,
        deadline: float,
    ) -> dict[int, Outcome]:
        """By position: each of the first few by itself, or else the one that ended the worker.

        One message for all of them costs far less than waking the worker for each.
        """
        replies = self._reply(worker, Request(cases, mode, in_turn=True), timeout, deadline)
        if isinstance(replies, list):
            return dict(enumerate(map(self._outcome, replies)))
        return {(self._scratch / "stage").read_bytes()[STAGE_BYTES]: self._outcome(replies)}

    def _reply(
        self, worker: WorkerHandle, request: Request, timeout: float, deadline: float
    ) -> Any:
        left = deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError
        patience = timeout + MOMENT_SECONDS * request.in_turn
        self._output.truncate(0)
        try:
            worker.connection.send(request)
            if not self._wait(worker.connection, worker, min(patience, left)):
                self.end(worker)
                if left < patience:
                    raise OutOfTimeError
                message = f"no answer within {timeout:g} s"
                return Failure("hang", self._stage(), "no answer", Severity.HANG, message)
            return worker.connection.recv()
        except (EOFError, OSError):
            return self._crash(worker)
        except WireError as error:
            return Unavailable(str(error))

    def _outcome(self, reply: Reply | Failure) -> Outcome:
        if isinstance(reply, Unavailable):
            raise TargetError(f"{self._info.name} cannot run: {reply.reason}")
        if isinstance(reply, Raised):
            return Failure(
                "error",
                self._stage(),
                reply.symptom,
                Severity.ERROR,
                reply.message,
                detail={"python_stack": list(reply.stack)} if reply.stack else {},
                frames=reply.frames,
            )
        if self._checkout_is_unproven and reply and isinstance(reply, list):
            self.ask("require_use_of_checkout")
            self._checkout_is_unproven = False
        return reply

    def close(self) -> None:
        for pid in list(self._workers):  # the server does this too, unless it was killed
            kill_group(pid)
        self._server.close()
        self._server.connection.close()
        self._output.close()
        self._marks.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _wait(self, channel: Channel, worker: WorkerHandle | None, seconds: float) -> bool:
        """Whether an answer comes in time. Meanwhile the limits are kept."""
        end = time.monotonic() + seconds
        while True:
            now = time.monotonic()
            if now >= self._next_patrol or now >= end:
                self._next_patrol = now + _PATROL_SECONDS
                self._patrol(channel, worker)
            if channel.poll(min(end, self._next_patrol) - now):
                return True
            if now >= end:
                return False

    def _patrol(self, channel: Channel, worker: WorkerHandle | None) -> None:
        if os.fstat(self._output.fileno()).st_size > _OUTPUT_LIMIT:
            self._output.truncate(0)
        pid = worker.pid if worker else self._server.pid
        if worker and _resident(pid) > self._memory_limit:
            worker.over_memory = True
        elif not self._crash_record(pid) or channel.poll(_DYING_SECONDS):
            return
        kill_group(pid)
        channel.poll(_DYING_SECONDS)

    def _crash(self, worker: WorkerHandle) -> Failure:
        record, roots = self._crash_record(worker.pid), self.ask("import_path")
        ending, output = self.end(worker), self._output_tail()
        return crashes.crash_failure(self._stage(), ending, output, record, roots, self._scratch)

    def _answer(self, trouble: str, worker: WorkerHandle | None = None) -> Any:
        """From the server, or from a spawned worker that is still loading."""
        channel = (worker or self._server).connection
        trouble = f"{self._info.name} {trouble}"
        try:
            if not self._wait(channel, worker, _START_SECONDS):
                raise TargetError(f"{trouble}: no answer in {_START_SECONDS} s")
            reply = channel.recv()
        except (EOFError, OSError):
            ending = self.end(worker) if worker else describe_exit(self._server.close())
            _, message = symptoms.of_crash(ending, self._output_tail())
            raise TargetError(f"{trouble}: its process ended with {message}") from None
        except WireError as error:
            reply = Unavailable(str(error))
        if isinstance(reply, Unavailable):
            raise TargetError(f"{trouble}: {reply.reason}")
        return reply

    def _crash_file(self, pid: int) -> Path:
        return self._scratch / "crashes" / str(pid)

    def _crash_record(self, pid: int) -> str:
        with contextlib.suppress(FileNotFoundError):
            return self._crash_file(pid).read_text(errors="replace")
        return ""

    def _stage(self) -> str:
        return (self._scratch / "stage").read_bytes()[:STAGE_BYTES].decode(errors="replace").strip()

    def _output_tail(self) -> str:
        start = max(0, os.fstat(self._output.fileno()).st_size - _OUTPUT_TAIL)
        return os.pread(self._output.fileno(), _OUTPUT_TAIL, start).decode(errors="replace")


def _resident(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0
