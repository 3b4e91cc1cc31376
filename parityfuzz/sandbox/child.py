"""A child process that takes messages, and never outlives its parent."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO

from parityfuzz.worker.process import kill_group
from parityfuzz.worker.wire import Channel

# One thread each: jobs fill the cores, and a process that has run threads cannot fork safely.
# A worker starts more where a case asks for them, and OpenMP must then not hold any back.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OMP_DYNAMIC": "false",
    "OMP_THREAD_LIMIT": "1024",
    "MKL_DYNAMIC": "false",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "GGML_NO_BACKTRACE": "1",  # or a failed assertion starts gdb
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_DEFAULTS = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # an adapter's workers share one GPU
    "OMP_WAIT_POLICY": "passive",  # an idle thread that spins takes a core from another job
    "SYMPY_CACHE_SIZE": "50000",  # at its default, Inductor works out the same indices again
}
ENDING_SECONDS = 2  # for a child to tidy up


def child_environment(own: Mapping[str, str]) -> dict[str, str]:
    return {**_DEFAULTS, **os.environ, **_ENVIRONMENT, **own}


class Child:
    """A command, or a module of our own Python, that calls `connect_to_parent`."""

    def __init__(
        self, program: str | Sequence[str], environment: Mapping[str, str], output: IO[bytes] | int
    ) -> None:
        command = [sys.executable, "-P", "-m", program] if isinstance(program, str) else program
        self.connection, theirs = Channel.pair()
        with contextlib.closing(theirs):
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=child_environment(environment),
                stdin=subprocess.PIPE,  # never written: its end tells the child that we are gone
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the run alone, which then tidies up
            )
        self.pid = self.process.pid

    def close(self) -> int:
        """End the child, and return its exit status."""
        if self.process.stdin:
            self.process.stdin.close()
        try:
            return self.process.wait(timeout=ENDING_SECONDS)
        except subprocess.TimeoutExpired:
            kill_group(self.pid)
            return self.process.wait()
