"""A target's fork server: it pays for the imports once, so that a crash costs only a fork."""

import contextlib
import gc
import importlib
import os
import resource
import shutil
import threading
import traceback
from importlib import metadata
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil

from parityfuzz.cases.base import Record
from parityfuzz.cases.verdict import Traits
from parityfuzz.targets.base import Target, UnavailableError
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.user_code import load_function
from parityfuzz.worker import guided, symptoms
from parityfuzz.worker.loop import Unavailable, Worker
from parityfuzz.worker.process import connect_to_parent, describe_exit, kill_group

SCRATCH_VARIABLE = "PARITYFUZZ_SCRATCH"
_PATROL_SECONDS = 0.1
_OUTPUT_LIMIT = 1 << 20
_GROWTH_LIMIT = 400 << 20  # of a worker's memory, and of its temporary files


class Ready(Record, frozen=True):
    traits: Traits
    versions: dict[str, str]
    environment: dict[str, str]
    has_shortcuts: bool  # its `run_packed` is not just `run`


class Server:
    """Its public methods are the requests that it answers."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._workers: dict[int, psutil.Process] = {}
        self._over_memory: set[int] = set()
        self._forking = threading.Lock()
        self._connection = connect_to_parent(self._tidy_up)

    def _serve(self) -> None:
        while True:
            while not self._connection.poll(_PATROL_SECONDS):
                self._patrol()
            name, *arguments = self._connection.recv()
            try:
                reply = getattr(self, name)(*arguments)
            except UnavailableError as error:
                reply = Unavailable(str(error))
            except Exception as error:
                reply = Unavailable(symptoms.of_exception(error)[1])
            self._connection.send(reply)

    def load(self, info: TargetInfo, memory_limit: int) -> Ready:
        location, _, name = info.factory.rpartition(":")
        self._target: Target[Any] = load_function(location, name)(*info.arguments)
        self._info, self._memory_limit = info, memory_limit
        self._warm_files = set(self._temporary_files())
        gc.freeze()  # or each fork's first collection copies every page
        return Ready(
            self._target.traits,
            {package: metadata.version(package) for package in info.packages},
            self._target.environment(),
            type(self._target).run_packed is not Target.run_packed,
        )

    def instrument(self) -> None:
        guided.instrument(self._target.traits.instrument, self._info.arguments[:1])

    def repro(self, case: Any) -> str:
        return self._target.repro(case)

    def fork(self, guided_inputs: Path | None) -> int:
        """Start a worker on the descriptor that follows this request."""
        self._import_what_workers_did()
        with Connection(reduction.recv_handle(self._connection)) as connection, self._forking:
            if not self._workers:
                self._delete_temporary_files()
            if (pid := os.fork()) == 0:
                self._work(connection, guided_inputs)
            os.setpgid(pid, pid)
            self._workers[pid] = psutil.Process(pid)
        return pid

    def reap(self, pid: int) -> str:
        """End a worker and all that it started, and say how it ended."""
        kill_group(pid)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        del self._workers[pid]
        if pid in self._over_memory:
            self._over_memory.remove(pid)
            return "over the memory limit"
        return describe_exit(status)

    def is_worn(self, pid: int) -> bool:
        """Whether a worker has leaked enough memory or files to be replaced."""
        growth = _resident(self._workers[pid]) - _resident(psutil.Process())
        with contextlib.suppress(FileNotFoundError):
            files = (path for path in self._temporary_files() if path not in self._warm_files)
            growth = max(growth, sum(path.lstat().st_size + 4096 for path in files))
        return growth > _GROWTH_LIMIT

    def _work(self, connection: Connection, guided_inputs: Path | None) -> NoReturn:
        try:
            self._connection.close()
            worker = Worker(self._target, connection, self._scratch)
            if guided_inputs:
                guided.serve(worker, connection, guided_inputs)
            while True:
                worker.serve_one()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _import_what_workers_did(self) -> None:
        if (listed := self._scratch / "imports").exists():
            for name in listed.read_text().split():
                with contextlib.suppress(Exception):  # some are made at run time
                    importlib.import_module(name)
            listed.unlink(missing_ok=True)
            gc.freeze()

    def _patrol(self) -> None:
        for pid, worker in self._workers.items():
            if _resident(worker) > self._memory_limit:
                self._over_memory.add(pid)
                kill_group(pid)
        if os.fstat(2).st_size > _OUTPUT_LIMIT:
            os.ftruncate(2, 0)

    def _temporary_files(self) -> list[Path]:
        """Children come before their folders."""
        walk = os.walk(self._scratch / "tmp", topdown=False)
        return [Path(root, name) for root, folders, files in walk for name in files + folders]

    def _delete_temporary_files(self) -> None:
        for path in self._temporary_files():
            if path not in self._warm_files:
                with contextlib.suppress(OSError):
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()

    def _tidy_up(self) -> None:
        self._forking.acquire()
        for pid in list(self._workers):
            with contextlib.suppress(ChildProcessError, KeyError):
                self.reap(pid)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(EOFError, ConnectionError):
        Server(Path(os.environ[SCRATCH_VARIABLE]))._serve()
    threading.Event().wait()  # the parent is gone, and its watcher is tidying up


if __name__ == "__main__":
    from parityfuzz.worker.server import main as main_by_its_real_name

    main_by_its_real_name()  # so that what it pickles is not of the module "__main__"
