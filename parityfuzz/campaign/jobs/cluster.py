"""The same jobs, under the workers of a Dask scheduler. They share no disk with the campaign."""

import contextlib
import time
import uuid
from concurrent.futures import Future, InvalidStateError
from typing import Any

from parityfuzz.campaign.jobs.messages import Request, Trouble
from parityfuzz.campaign.jobs.pool import JobProcess
from parityfuzz.cases.base import BadInputError

_CONNECT_SECONDS = 10
_REFRESH_SECONDS = 1.0

_processes: dict[tuple[str, str], JobProcess] = {}  # in a Dask worker, by run and slot


def _call(run: str, slot: str, request: Request) -> Any:
    # In a process of our own: Dask would retry a task that segfaults, and lose its worker.
    return _processes.setdefault((run, slot), JobProcess()).call(request)


def _close(run: str) -> None:
    for key in [key for key in _processes if key[0] == run]:
        _processes.pop(key).close()


class ClusterPool:
    """One slot for each thread of each worker. Workers may come and go during a run."""

    def __init__(self, address: str, jobs: int | None) -> None:
        try:
            import distributed
        except ImportError:
            raise BadInputError(
                '--scheduler needs Dask: in a checkout of parityfuzz, run: pip install ".[cluster]"'
            ) from None
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise BadInputError(f"no Dask scheduler answers at {address}: {error}") from error
        self._run, self._jobs = uuid.uuid4().hex, jobs
        self._slots: list[str] = []
        self._refreshed = -_REFRESH_SECONDS
        self._running: dict[str, tuple[Any, Future[Any]]] = {}
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise BadInputError(f"{address} has no workers: start one with `dask worker`") from None

    @property
    def slots(self) -> list[str]:
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            threads = self._client.nthreads() if self._client.status == "running" else {}
            slots = [f"{address} {i}" for address, count in threads.items() for i in range(count)]
            self._slots = sorted(slots)[: self._jobs]
            for slot in [slot for slot in self._running if slot not in slots]:
                task, result = self._running.pop(slot)
                _settle(result, Trouble("lost", f"the worker {slot.split()[0]} is gone"))
                with contextlib.suppress(Exception):
                    task.cancel()
        return self._slots

    def submit(self, slot: str, request: Request) -> Future[Any]:
        result: Future[Any] = Future()

        def finished(task: Any) -> None:
            try:
                _settle(result, task.result())
            except BaseException as error:  # Dask's cancellation is no Exception
                _settle(result, Trouble("lost", f"{slot.split()[0]}: {error!r}"))

        task = self._client.submit(
            _call, self._run, slot, request, workers=slot.split()[:1], pure=False
        )
        self._running[slot] = task, result
        task.add_done_callback(finished)
        return result

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be gone too
            self._client.run(
                _close, self._run, on_error="ignore", callback_timeout=_CONNECT_SECONDS
            )
        self._client.close()


def _settle(result: Future[Any], answer: Any) -> None:
    with contextlib.suppress(InvalidStateError):
        result.set_result(answer)
