"""What the engine's benchmarks share: running the command, and counting its whole process tree."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil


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
