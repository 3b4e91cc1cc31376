"""Where a campaign's requests run: jobs on this machine."""

import re
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from parityfuzz.campaign.jobs.messages import Request, Start, Trouble
from parityfuzz.sandbox.child import Child
from parityfuzz.worker.process import describe_exit

# Past this, the reference or the reducer is taken to be stuck.
_STUCK_SECONDS, _STUCK_TIMEOUTS = 900, 100


class Pool(Protocol):
    @property
    def slots(self) -> list[str]:
        """Each takes one request at a time, and keeps warm the targets that it has run."""

    def submit(self, slot: str, request: Request) -> Future[Any]: ...

    def close(self) -> None: ...


class JobProcess:
    """A job that is started again whenever it dies."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._closed = False
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115

    def _start(self) -> Child:
        self._output.truncate(0)
        return Child("parityfuzz.campaign.jobs.job", {}, self._output)

    def _last_place(self) -> str:
        self._output.seek(0)
        frames = re.findall(rb"most recent call first\):\n +File (.*)", self._output.read())
        return f" at {frames[-1].decode(errors='replace')}" if frames else ""

    def call(self, request: Request) -> Any:
        if self._closed:
            return Trouble("time")
        child = self._child = self._child or self._start()
        settings = request.settings
        patience = _STUCK_SECONDS + 2 * settings.reduce_time + _STUCK_TIMEOUTS * settings.timeout
        try:
            child.connection.send(request)
            if child.connection.poll(min(patience, 2e6)):
                return child.connection.recv()
            child.close()
            ending = "no answer"
        except (EOFError, OSError):
            ending = describe_exit(child.close()) + self._last_place()
        self._child = None
        if isinstance(request.task, Start):
            return Trouble("target", f"{request.target.name} cannot start: its job gave {ending}")
        return Trouble("fault", f"the process that draws and judges cases gave {ending}")

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.close()


class LocalPool:
    def __init__(self, jobs: int) -> None:
        self._processes = {str(job): JobProcess() for job in range(jobs)}
        self._threads = ThreadPoolExecutor(jobs)

    @property
    def slots(self) -> list[str]:
        return list(self._processes)

    def submit(self, slot: str, request: Request) -> Future[Any]:
        return self._threads.submit(self._processes[slot].call, request)

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._processes)) as closers:
            list(closers.map(JobProcess.close, self._processes.values()))
        self._threads.shutdown()
