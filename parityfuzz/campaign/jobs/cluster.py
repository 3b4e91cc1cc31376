"""The same jobs, under the workers of a Dask scheduler. They share no disk with the campaign."""

import contextlib
import threading
import time
import uuid
from collections.abc import Container
from concurrent.futures import Future, InvalidStateError
from typing import Any

from msgspec.structs import replace

from parityfuzz.campaign.jobs.messages import Request, Start, Trouble
from parityfuzz.campaign.jobs.pool import JobProcess
from parityfuzz.cases.base import BadInputError

_CONNECT_SECONDS = 10
_REFRESH_SECONDS = 1.0
_LEASE_SECONDS = 0.25


class _LeasedJob:
    """In a Dask worker, a process of our own: Dask would retry a segfault, and lose its worker.

    The lease is a value that the run keeps on the worker. The scheduler frees it when the run's
    connection closes, so the process ends even with a run that was killed.
    """

    def __init__(self, lease: str) -> None:
        self._process = JobProcess()
        self._started: set[str] = set()
        threading.Thread(target=self._watch, args=(lease, _values_here()), daemon=True).start()

    def _watch(self, lease: str, values: Container[str]) -> None:
        while lease in values:
            time.sleep(_LEASE_SECONDS)
        _jobs.pop(lease, None)
        self._process.close()

    def call(self, request: Request) -> Any:
        """The target starts apart, so that this worker's failure is not taken for the task's."""
        began = time.monotonic()
        if request.target.name not in self._started:
            answer = self._process.call(replace(request, task=Start(())))
            if isinstance(answer, Trouble):
                return answer if answer.kind == "time" else Trouble("unfit", answer.message)
            self._started.add(request.target.name)
        seconds = request.seconds - (time.monotonic() - began)
        return self._process.call(replace(request, seconds=seconds))


_jobs: dict[str, _LeasedJob] = {}  # in a Dask worker, by lease


def _values_here() -> Container[str]:
    import distributed

    values: Container[str] = distributed.get_worker().data
    return values


def _call(lease: str, request: Request) -> Any:
    return (_jobs.get(lease) or _jobs.setdefault(lease, _LeasedJob(lease))).call(request)


class ClusterPool:
    """One slot for each thread of each worker. Workers may come and go during a run."""

    def __init__(self, address: str) -> None:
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
        self._leases: dict[str, Any] = {}  # by slot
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
            self._slots = sorted(slots)
            for slot in [slot for slot in self._running if slot not in slots]:
                task, result = self._running.pop(slot)
                del self._leases[slot]
                _settle(result, Trouble("lost", f"the worker {worker_of(slot)} is gone"))
                with contextlib.suppress(Exception):
                    task.cancel()
        return self._slots

    def submit(self, slot: str, request: Request) -> Future[Any]:
        result: Future[Any] = Future()

        def finished(task: Any) -> None:
            try:
                _settle(result, task.result())
            except BaseException as error:  # Dask's cancellation is no Exception
                # Our task raises nothing, so its own error is that of a worker that cannot run it.
                if task.status == "error" and type(error).__name__ != "KilledWorker":
                    _settle(result, Trouble("unfit", repr(error)))
                _settle(result, Trouble("lost", f"{worker_of(slot)}: {error!r}"))

        workers = [worker_of(slot)]
        if slot not in self._leases:
            key = uuid.uuid4().hex
            # Its value is its own key. In the task, Dask would read that string as a reference.
            self._leases[slot] = self._client.submit(
                bytes.hex, bytes.fromhex(key), key=key, workers=workers
            )
        task = self._client.submit(_call, self._leases[slot], request, workers=workers, pure=False)
        self._running[slot] = task, result
        task.add_done_callback(finished)
        return result

    def close(self) -> None:
        self._client.close()


def worker_of(slot: str) -> str:
    return slot.split()[0]


def _settle(result: Future[Any], answer: Any) -> None:
    with contextlib.suppress(InvalidStateError):
        result.set_result(answer)
