"""What the engine's benchmarks share: running the command, and counting its whole process tree."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_READS_FOR_MEMORY = 5  # it is dear to read


def start_run(folder: Path, *arguments: object, **keywords) -> subprocess.Popen:
    """`parityfuzz run` on an empty corpus in `folder`, where its summary lands too."""
    command = [sys.executable, "-m", "parityfuzz", "run"]
    command += ["--corpus", str(folder / "corpus"), "--json", str(folder / "summary.json")]
    command += map(str, arguments)  # last, so that they may name another corpus
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, **keywords)


def summary_of(folder: Path) -> dict:
    return json.loads((folder / "summary.json").read_text())


def run(*arguments: object) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        start_run(Path(folder), *arguments).wait()
        return summary_of(Path(folder))


def tree_cpu_seconds() -> float:
    """Of this process and all its descendants, living or reaped."""
    total, root = 0.0, psutil.Process()
    for process in [root, *root.children(recursive=True)]:
        try:
            times = process.cpu_times()
        except psutil.NoSuchProcess:
            continue
        total += times.user + times.system + times.children_user + times.children_system
    return total


class CpuMeter:
    """The CPU time and peak memory of a process and all its descendants. Read it often."""

    def __init__(self, pid: int) -> None:
        self._root, self._own, self._reads = psutil.Process(pid), {}, 0
        self.seconds = self.mebibytes = 0.0

    def read(self) -> float:
        with_reaped = memory = 0.0
        with suppress(psutil.Error):
            for process in [self._root, *self._root.children(recursive=True)]:
                with suppress(psutil.Error):
                    times = process.cpu_times()
                    self._own[process.pid] = times.user + times.system
                    with_reaped += sum(times[:4])
                    if self._reads % _READS_FOR_MEMORY == 0:
                        memory += process.memory_full_info().pss / 2**20
        self._reads += 1
        # The first sum lacks orphans that have ended, and the second what ended between two reads.
        self.seconds = max(self.seconds, with_reaped, sum(self._own.values()))
        self.mebibytes = max(self.mebibytes, memory)
        return self.seconds
