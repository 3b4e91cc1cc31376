"""How the engine scales: with jobs, with the corpus's size, and over a long run.

python -m benchmarks.scaling jobs | report | soak
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil
from msgspec.structs import replace

from benchmarks import measuring
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.entry import ENTRY_FILE, to_json

CORPUS = Path(__file__).parent.parent / "corpus"


@click.group()
def main():
    pass


@main.command()
@click.option("--target", default="ggml")
@click.option("--time", "duration", default="60s")
def jobs(target, duration):
    """Cases in equal wall time, with one job and with two. Needs two idle cores."""
    runs = [measuring.run(target, "--time", duration, "--seed", 1, "--jobs", n) for n in (1, 2)]
    one, two = (run["targets"][target]["cases"] for run in runs)
    print(f"{one:,} cases with 1 job, {two:,} with 2: {two / one:.2f}x")


@main.command()
def report():
    """CPU time of `parityfuzz report` on copies of this repository's entries."""
    entries = [finding.entry for finding in Corpus(CORPUS).findings()]
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            corpus = Corpus(Path(folder, "corpus"))
            for index in range(count):
                entry = entries[index % len(entries)]
                entry = replace(entry, id=f"{entry.id}-{index}")
                corpus.path_of(entry).mkdir(parents=True)
                for name, content in {**entry.files, ENTRY_FILE: to_json(entry)}.items():
                    (corpus.path_of(entry) / name).write_bytes(content)
            command = [sys.executable, "-m", "parityfuzz", "report", "--html", "r.html"]
            before = measuring.tree_cpu_seconds()
            subprocess.run([*command, "--junit", "r.xml"], cwd=folder, check=True)
            seconds, size = measuring.tree_cpu_seconds() - before, Path(folder, "r.html").stat()
            print(f"{count:,} entries: {seconds:.1f} CPU s, a page of {size.st_size / 1e6:.1f} MB")


@main.command(context_settings={"ignore_unknown_options": True})
@click.option("--minutes", default=30)
@click.argument("arguments", nargs=-1)
def soak(minutes, arguments):
    """Peak memory and temporary files of `parityfuzz run ARGUMENTS`, in each sixth of the run."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        run = measuring.start_run(Path(folder), *arguments, f"--time={minutes}m", env=environment)
        began, peaks = time.monotonic(), {}
        while run.poll() is None:
            sixth = min(5, int((time.monotonic() - began) / (minutes * 10)))
            sample = (*_memory(run.pid), *_files(Path(scratch)))
            peaks[sixth] = tuple(map(max, sample, peaks.get(sixth, sample)))
            time.sleep(5)
        print("| Until minute | All processes, MiB | Largest, MiB | Temporary files | MiB |")
        for sixth, peak in peaks.items():
            print(f"| {(sixth + 1) * minutes / 6:g} | {' | '.join(map(str, peak))} |")
        summary = measuring.summary_of(Path(folder))
        for name, counts in summary["targets"].items():
            findings = sum(finding["target"] == name for finding in summary["findings"])
            print(f"{name}: {counts['cases']:,} cases, {counts['compared']:,} compared", end=", ")
            print(f"{findings} findings")


def _memory(pid):
    sizes = [0]
    try:
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            sizes.append(process.memory_info().rss >> 20)
    except psutil.NoSuchProcess:
        pass
    return sum(sizes), max(sizes)


def _files(folder):
    sizes = []
    with contextlib.suppress(FileNotFoundError):
        sizes.extend(path.lstat().st_size for path in folder.rglob("*"))
    return len(sizes), sum(sizes) >> 20


if __name__ == "__main__":
    main()
