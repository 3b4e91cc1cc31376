"""--guided against the ordinary run, at equal CPU time: branches reached and causes found.

python -m benchmarks.guidance TARGET [--seconds 60]

Each side runs for the given time. The cases that it ran are then run again in a child process
under coverage.py, so that one yardstick, which neither side has seen, measures both.
"""

import importlib
import math
import multiprocessing
import os
import tempfile
from pathlib import Path

import click
import coverage

from benchmarks.measuring import tree_cpu_seconds
from parityfuzz.campaign.explorer import Explorer
from parityfuzz.campaign.jobs.messages import Explore
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.store import codec
from parityfuzz.targets.catalog import find_target
from parityfuzz.triage.investigation import Investigation


class Recording(Session):
    """Keeps the cases that did not kill their worker."""

    survivors: list

    def _judge(self, case, result):
        if getattr(result, "kind", None) not in ("crash", "hang") and self.deadline == math.inf:
            self.survivors.append(case)
        return super()._judge(case, result)


def fuzz(target, seconds, guided, corpus):
    with Recording(target, Settings(seed=1, guided=guided, corpus=corpus)) as session:
        session.survivors, explorer, causes, cases = [], Explorer(session), (), 0
        start, first, size = tree_cpu_seconds(), 0, session.traits.stretch
        while tree_cpu_seconds() - start < seconds:
            explored = explorer.explore(Explore(first, size, causes, 5))
            first, cases = first + size, cases + explored.counts.cases
            for suspect in explored.suspects:
                with session.limited_to(600):
                    causes += reduced_cause(session, suspect, causes)
        return cases, len(causes), session.survivors, session.traits.instrument


def reduced_cause(session, suspect, known):
    case = codec.decode_case(session.family.case_type, suspect.stored_case, suspect.files)
    entry = Investigation(session, case, suspect.failure).reduce(60, known)
    return (entry.witness,) if entry else ()


def branches(target, cases, modules):
    os.environ["GGML_NO_BACKTRACE"] = "1"
    info = find_target(target)
    module, _, name = info.factory.partition(":")
    system = getattr(importlib.import_module(module), name)(*info.arguments)
    include = [f"*/{prefix.replace('.', '/')}/*" for prefix in modules]
    meter = coverage.Coverage(None, branch=True, include=include)
    with meter.collect():
        for case in cases:
            try:
                system.run_packed([case])
            except Exception:  # a refusal or an error has reached its branches all the same
                continue
    data = meter.get_data()
    return sum(len(data.arcs(file)) for file in data.measured_files())


@click.command()
@click.argument("target")
@click.option("--seconds", default=60.0, help="CPU seconds for each side.")
def main(target, seconds):
    print("| Run | Cases | Branches | Causes |")
    for guided in (False, True):
        with tempfile.TemporaryDirectory() as corpus:
            cases, causes, survivors, modules = fuzz(target, seconds, guided, Path(corpus))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            reached = pool.apply(branches, (target, survivors, modules))
        print(
            f"| {target}{' --guided' * guided} | {cases:,} | {reached:,} | {causes} |", flush=True
        )


if __name__ == "__main__":
    main()
