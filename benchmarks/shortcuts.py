"""What each shortcut of a compiler gains: the CPU time without it, over that with all of them.

python -m benchmarks.shortcuts TARGET [--cases 12] [--feature dynamic]

The same cases run under each choice in turn, in this process. The tracer gives up on dynamic
graphs, so they show what the shortcuts inside torch.export gain.
"""

import contextlib
import gc
import itertools
import os
import random
import resource
import statistics
import time
from collections import Counter
from unittest import mock

import click

from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.targets.catalog import find_target
from parityfuzz.targets.compiling.packing import merge
from parityfuzz.targets.user_code import load_function
from parityfuzz.worker.process import collect_rarely
from parityfuzz.worker.server import _seeming_missing

TRIES = 100


def accepted(target, features, size):
    """Packs that compile. This first run also loads whatever they need."""
    # The tracer gives up on branches and on many writes.
    plain = Odds(flavours={"cond": 0, "writes": 0, "long": 0})
    plan = Plan(odds=Odds.parse(target.traits.weights) | plain, features=features)
    graphs = (draw_graph(RandomDraw(seed), plan, Counter()) for seed in itertools.count())
    for _ in range(TRIES):
        pack = list(itertools.islice(graphs, size))
        with contextlib.suppress(Exception):
            target.run_quickly(graph := merge(pack))
            yield graph
    raise click.ClickException("the target takes too few of these graphs")


def cpu_time():
    """With that of the C++ compiler."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(target, shortcuts, graph):
    from torch._inductor.utils import fresh_cache

    # Or Inductor would find the kernels of the run before.
    with fresh_cache(), mock.patch.multiple(target._shortcuts, usable=shortcuts, caches=[]):
        gc.disable()
        before = cpu_time()
        target.run_quickly(graph)
        gc.enable()
        return cpu_time() - before


def is_settled(gains):
    """A large gain is slow to measure, and needs no more cases."""
    return len(gains) >= 2 and min(gains) > 2


@click.command()
@click.argument("name")
@click.option("--cases", default=12, help="Or packs.")
@click.option("--pack", default=1, help="Graphs in each.")
@click.option("--repeats", default=2, help="The fastest counts.")
@click.option("--skip", "skipped", multiple=True, help="A row to leave out.")
@click.option("--feature", "features", multiple=True)
def main(name, cases, pack, repeats, skipped, features):
    collect_rarely()
    info = find_target(name)
    os.environ.update(info.environment)
    with _seeming_missing(info.loads_without):
        target = load_function(*info.factory.split(":"))()
    every = target._shortcuts.usable
    choices = {"": every, "all": []}
    choices |= {one.name: [other for other in every if other is not one] for one in every}
    gains = {without: [] for without in choices if without not in skipped}
    for graph in itertools.islice(accepted(target, features, pack), cases):
        open_ones = [without for without in gains if not is_settled(gains[without])]
        turns = random.sample(open_ones * repeats, len(open_ones) * repeats)
        times = [(seconds(target, choices[without], graph), without) for without in turns]
        least = {without: spent for spent, without in sorted(times, reverse=True)}
        for without, spent in least.items():
            gains[without].append(spent / least[""])
    print(name, target.environment())
    for without, ratios in list(gains.items())[1:]:
        print(f"| {without} | {statistics.geometric_mean(ratios):.2f}x | {len(ratios)} cases |")


if __name__ == "__main__":
    main()
