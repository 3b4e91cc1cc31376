"""Child processes that take pickled messages, and never outlive their parent."""

import contextlib
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import IO

# At Python's default of 700, importing a framework spends much of its time in the collector.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

# One thread each: jobs fill the cores, and a process that has run threads cannot fork safely.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "GGML_NO_BACKTRACE": "1",  # or a failed assertion starts gdb
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}


def connection_pair() -> tuple[Connection, Connection]:
    left, right = socket.socketpair()
    return Connection(left.detach()), Connection(right.detach())


class Child:
    """`python -m module`, which calls `connect_to_parent`."""

    def __init__(
        self, module: str, environment: Mapping[str, str], output: IO[bytes] | int
    ) -> None:
        self.connection, theirs = connection_pair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                env={"JAX_PLATFORMS": "cpu", **os.environ, **_ENVIRONMENT, **environment},
                stdin=subprocess.PIPE,  # never written: its end tells the child that we are gone
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the run alone, which then tidies up
            )

    def close(self) -> int:
        """End the child, and return its exit status."""
        if self.process.stdin:
            self.process.stdin.close()
        try:
            return self.process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            kill_group(self.process.pid)
            return self.process.wait()


def connect_to_parent(tidy_up: Callable[[], None]) -> Connection:
    """In a `Child`. When the parent ends, by any means, `tidy_up` runs and this process ends."""
    collect_rarely()
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        try:
            tidy_up()
        finally:
            kill_group(os.getpid())

    threading.Thread(target=watch, daemon=True).start()
    os.set_inheritable(int(sys.argv[1]), False)
    return Connection(int(sys.argv[1]))


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def describe_exit(status: int) -> str:
    if status < 0 and -status in list(signal.Signals):
        return signal.Signals(-status).name
    return f"exit status {status}"
