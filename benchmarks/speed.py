"""parityfuzz and NNSmith back to back, in ten-op graphs per CPU second of all their processes.

python -m benchmarks.speed [--seconds 20] [ROW...]      (needs the extra `benchmarks`)

Start-up is left out on both sides. Neither side reduces what it finds.
"""

import functools
import itertools
import math
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import click
import torch

from benchmarks.measuring import tree_cpu_seconds
from parityfuzz.campaign.explorer import Explorer
from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.campaign.jobs.messages import Explore
from parityfuzz.cases.plan import Plan
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.worker.process import collect_rarely

OPS = 10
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


def compiled_alone(target, seconds):
    """Each graph by itself through the target's public API, in a warm worker."""
    with Session(target) as session:
        indices = itertools.count()

        def step():
            case = draw_case(session.family, session.traits, Plan(OPS), 1, next(indices), Counter())
            return session.verdict(case, packed=False).compared

        return rate(step, seconds)


@functools.cache
def nnsmith(stage, seconds):
    command = [sys.executable, "-m", "benchmarks.nnsmith_rate", stage, str(seconds)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def fastest_loop(seconds):
    return max(nnsmith("torchjit", seconds), nnsmith("onnxruntime", seconds))


def growth(seconds):
    for ops in (10, 50, 100, 500):
        cost = 1000 / compared(EAGER, seconds / 2, ops, batch=max(2, 200 // ops))
        print(f"{ops} ops: {cost:.1f} ms a case, {cost / ops:.2f} ms an op")


def start_up():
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
        name: (functools.partial(compared, name), functools.partial(compiled_alone, name))
        for name in ("xnnpack", "inductor")
    },
}


@click.command()
@click.option("--seconds", default=20.0, help="CPU seconds for each figure.")
@click.argument("rows", nargs=-1, type=click.Choice([*ROWS, "growth", "start-up"]))
def main(seconds, rows):
    torch.set_num_threads(1)
    collect_rarely()  # as in a campaign's own processes
    for row in rows or [*ROWS, "growth", "start-up"]:
        if row == "growth":
            growth(seconds)
        elif row == "start-up":
            start_up()
        else:
            ours, theirs = (measure(seconds) for measure in ROWS[row])
            print(f"| {row} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
