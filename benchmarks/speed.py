"""Throughput per CPU second of all processes: against NNSmith, and against the first release.

python -m benchmarks.speed [--seconds 60] [ROW...]      (needs the extra `benchmarks`)

Start-up is left out on both sides. Neither side reduces what it finds.
"""

import functools
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import torch

from benchmarks.measuring import tree_cpu_seconds
from parityfuzz.campaign.explorer import Explorer
from parityfuzz.campaign.jobs.messages import Explore
from parityfuzz.cases.plan import Plan
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.worker.process import collect_rarely

OPS = 10
ROOT, FIRST_RELEASE = Path(__file__).parent.parent, "1c24d6d"
EAGER = f"torch:{Path(__file__).with_name('eager.py')}:run"


def rate(step, seconds):
    """What `step` counts, per CPU second."""
    step()
    done, start = 0, tree_cpu_seconds()
    while tree_cpu_seconds() - start < seconds:
        done += step()
    return done / (tree_cpu_seconds() - start)


def generated(seconds):
    seeds, plan, steered = itertools.count(), Plan(OPS), Counter()

    def step():
        for _ in range(1000):
            draw_graph(RandomDraw(next(seeds)), plan, steered)
        return 1000

    return rate(step, seconds)


def compared(target, seconds, ops=OPS, batch=None):
    """Through a campaign's own loop. Refused cases cost time and do not count."""
    with Session(target, Settings(seed=1, ops=ops)) as session:
        explorer, size = Explorer(session), batch or session.traits.stretch
        firsts = itertools.count(0, size)

        def step():
            return explorer.explore(Explore(next(firsts), size, (), math.inf)).counts.compared

        return rate(step, seconds)


def ops_compared(target, seconds, checkout=ROOT):
    """Twice as long, since these targets judge so few cases."""
    command = [sys.executable, ROOT / "benchmarks/ops_rate.py", target, str(2 * seconds)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def at_first_release(target, seconds):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        return ops_compared(target, seconds, folder)


@functools.cache
def nnsmith(stage, seconds):
    command = [sys.executable, "-m", "benchmarks.nnsmith_rate", stage, str(seconds)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def fastest_loop(seconds):
    return max(nnsmith("torchjit", seconds), nnsmith("onnxruntime", seconds))


def growth(seconds):
    for ops in (10, 50, 100, 500):
        cost = 1000 / compared(EAGER, seconds / 6, ops, batch=max(2, 200 // ops))
        print(f"{ops} ops: {cost:.1f} ms a case, {cost / ops:.2f} ms an op")


def answering():
    for argument in ("--help", "targets"):
        command, times = [sys.executable, "-m", "parityfuzz", argument], []
        for _ in range(5):
            began = time.monotonic()
            subprocess.run(command, capture_output=True, check=True)
            times.append(time.monotonic() - began)
        print(f"parityfuzz {argument}: {sorted(times)[2]:.2f} s")


ROWS = {
    "generator": (generated, functools.partial(nnsmith, "generate")),
    "ggml": (functools.partial(compared, "ggml"), fastest_loop),
    "eager": (functools.partial(compared, EAGER), fastest_loop),
    "onnxruntime": (
        functools.partial(compared, "onnxruntime"),
        functools.partial(nnsmith, "onnxruntime"),
    ),
    **{
        name: (functools.partial(ops_compared, name), functools.partial(at_first_release, name))
        for name in ("coreml", "xnnpack", "inductor")
    },
}


@click.command()
@click.option("--seconds", default=60.0, help="CPU seconds for each figure.")
@click.argument("rows", nargs=-1, type=click.Choice([*ROWS, "growth", "help"]))
def main(seconds, rows):
    torch.set_num_threads(1)
    collect_rarely()  # as in a campaign's own processes
    for row in rows or [*ROWS, "growth", "help"]:
        if row == "growth":
            growth(seconds)
        elif row == "help":
            answering()
        else:
            ours, theirs = (measure(seconds) for measure in ROWS[row])
            print(f"| {row} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
