"""What a whole run gets for its CPU time, against NNSmith and against the last release.

python -m benchmarks.speed [--seconds 60] [--search-seconds 600] [--seed 1] [ROW...]

It needs the extra `benchmarks`, and two idle cores. Each figure of ours is that of `parityfuzz run`
on a copy of the committed corpus, start-up, replays and triage included. NNSmith's is its loop's.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import click

from benchmarks import rediscovery
from benchmarks.measuring import CpuMeter, start_run, summary_of

ROOT, RELEASE = Path(__file__).parent.parent, "a0005f5"
EAGER = f"torch:{Path(__file__).with_name('eager.py')}:run"
SHARED_BY_JOBS = "inductor"


def whole_run(target, *arguments):
    """Its counts, and its meter."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "corpus", folder / "corpus", ignore=shutil.ignore_patterns(".state"))
        run = start_run(folder, target, *arguments)
        meter = CpuMeter(run.pid)
        while run.poll() is None:
            meter.read()
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.5)
        [counts] = summary_of(folder)["targets"].values()
    return counts, meter


@functools.cache
def nnsmith(back_end, seconds):
    command = [sys.executable, "-m", "benchmarks.nnsmith_rate", back_end, str(seconds)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        raise click.ClickException(f"NNSmith failed on {back_end}:\n{run.stderr[-2000:]}")
    return float(run.stdout.split()[-1])


def side_by_side(ours, theirs):
    """Each on a core of its own, so that both meet the machine in the same state."""
    with ThreadPoolExecutor(min(2, len(os.sched_getaffinity(0)))) as pool:
        return [future.result() for future in (pool.submit(ours), pool.submit(theirs))]


def judged(name, seconds, seed):
    """Ten-op cases, against NNSmith's fastest loop."""
    target = EAGER if name == "eager" else name
    (counts, meter), theirs = side_by_side(
        lambda: whole_run(target, "--time", seconds, "--seed", seed, "--jobs", 1, "--ops", 10),
        lambda: max(nnsmith(back_end, seconds / 2) for back_end in ("torchjit", "onnxruntime")),
    )
    ours = counts["compared"] / meter.seconds
    what = f"Ten-op cases judged in a CPU second, `{name}`"
    return what, f"{ours:.0f}", f"NNSmith: {theirs:.1f}", f"{ours / theirs:.1f}x", meter.mebibytes


def judged_on_onnxruntime(seconds, seed):
    """Every case of NNSmith's takes torch's TorchScript exporter."""
    (counts, meter), theirs = side_by_side(
        lambda: whole_run("onnxruntime", "--time", seconds, "--seed", seed, "--jobs", 1),
        lambda: nnsmith("onnxruntime", seconds),
    )
    ours, options = counts["compared"] / meter.seconds, counts["options_compared"]
    exported = 1 - options.get("exporter=False", 0) / counts["compared"]
    what = f"Cases judged in a CPU second, `onnxruntime` ({exported:.0%} through the exporter)"
    return what, f"{ours:.1f}", f"NNSmith: {theirs:.1f}", f"{ours / theirs:.1f}x", meter.mebibytes


def found_again(target, seconds, seed):
    """Half of the bugs, or else as many as this side finds in its time."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release = rediscovery.checked_out(ROOT, RELEASE, folder / "release")
        bugs = rediscovery.drawn_bugs(target, seed, ROOT, release)
        search = functools.partial(rediscovery.rediscover, target, bugs, seed, seconds)
        ours, theirs = side_by_side(
            lambda: search(ROOT, folder / "now"), lambda: search(release, folder / "then")
        )
    print(f"{target} now: {ours}\n{target} at {RELEASE}: {theirs}", file=sys.stderr, flush=True)
    count = max(min(len(ours.found), rediscovery.BUGS // 2), 1)
    now, then = (side.seconds_for(count) for side in (ours, theirs))
    ratio = "" if not now else f"{now / then:.2f}" if then else f"under {now / theirs.seconds:.2f}"
    what = f"CPU seconds to find {count} of {len(bugs)} bugs again, `{target}`"
    return what, ours.told(count), f"{RELEASE}: {theirs.told(count)}", ratio, ours.mebibytes


def two_jobs(cases, seed):
    """For a number of cases, since the last seconds of a timed run are not for new ones."""

    def timed(jobs):
        began = time.monotonic()
        _, meter = whole_run(SHARED_BY_JOBS, "--cases", cases, "--seed", seed, "--jobs", jobs)
        return time.monotonic() - began, meter

    (one, _), (two, meter) = timed(1), timed(2)
    what = f"Wall seconds for {cases} cases with two jobs, `{SHARED_BY_JOBS}`"
    return what, f"{two:.0f}", f"one job: {one:.0f}", f"{one / two:.1f}x", meter.mebibytes / 2


ROWS = ("eager", "ggml", "onnxruntime", "coreml", "xnnpack", "inductor", "jobs")


@click.command()
@click.option("--seconds", default=60, help="For a row of cases, and thrice that on onnxruntime.")
@click.option("--search-seconds", default=600, help="Of CPU, for each side of a row of bugs.")
@click.option("--cases", default=128, help="For the row of jobs.")
@click.option("--seed", default=1)
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
def main(seconds, search_seconds, cases, seed, rows):
    print("| Whole runs | parityfuzz | Against | Ratio | MiB a job |\n|---|--:|--:|--:|--:|")
    for row in rows or ROWS:
        match row:
            case "eager" | "ggml":
                *cells, mebibytes = judged(row, seconds, seed)
            case "onnxruntime":
                *cells, mebibytes = judged_on_onnxruntime(3 * seconds, seed)
            case "jobs":
                *cells, mebibytes = two_jobs(cases, seed)
            case _:
                *cells, mebibytes = found_again(row, search_seconds, seed)
        print(f"| {' | '.join(cells)} | {mebibytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
