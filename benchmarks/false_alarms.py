"""Count findings on honest back ends, and the share of elements that the oracle masks.

    python -m benchmarks.false_alarms --cases 100000 --jobs 2

Every case runs on each back end. Exits 1 on a finding, or where 5% or more is masked.
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator

import torch

from benchmarks.honest import BACK_ENDS, observe
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.oracles.graph import judge
from parityfuzz.strategies.draw import RandomDraw

BATCH = 50
MEASURED_ONE_IN = 10
MASKED_LIMIT = 0.05


def batch_of_cases(seed: int, size: int | None = None) -> Iterator[Graph]:
    plan = FAMILY.plan(RandomDraw(f"plan {seed}"), Feedback(), size)
    for index in range(BATCH):
        yield FAMILY.draw(RandomDraw(f"case {seed} {index}"), plan, Counter())


def first_failure(graph: Graph, step) -> Failure | None:
    return next(iter(judge(graph, observe(graph, step), Traits(), measure=False).failures), None)


def report(graph: Graph, name: str, failure: Failure) -> str:
    step = BACK_ENDS[name]
    small = FAMILY.reduce(graph, failure, lambda case: first_failure(case, step))
    failure = first_failure(small, step) or failure
    return f"{FAMILY.describe(small)}\nexpected {failure.expected}\nseen     {failure.seen}\n"


def run_batch(seed: int) -> tuple[Counter[str], list[str]]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    counts, findings = Counter[str](), []
    started = time.process_time()
    for index, graph in enumerate(batch_of_cases(seed)):
        counts["cases"] += 1
        judged = []
        for name, step in BACK_ENDS.items():
            observation = observe(graph, step)
            if observation in judged:
                continue
            measure = not judged and index % MEASURED_ONE_IN == 0
            judged.append(observation)
            verdict = judge(graph, observation, Traits(), measure)
            counts.update(verdict.counts, inconclusive=int(not verdict.compared))
            if verdict.counts.get("elements"):
                counts["measured cases"] += 1
                counts["shares"] += verdict.counts["masked"] / verdict.counts["elements"]
            for failure in verdict.failures[:1]:
                where = f"{name}, batch {seed}, case {index}"
                findings.append(f"{where}: {failure.symptom}\n{report(graph, name, failure)}")
        counts["distinct observations"] += len(judged)
    counts["cpu"] = time.process_time() - started
    return counts, findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="of the first batch of 50 cases")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + -(-options.cases // BATCH))
    total, found = Counter[str](), 0
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for counts, findings in pool.imap_unordered(run_batch, seeds):
            total.update(counts)
            found += len(findings)
            print(*findings, sep="\n", end="\n" * bool(findings), flush=True)
    masked = total["masked"] / max(total["elements"], 1)
    print(
        f"{total['cases']:,} cases on {len(BACK_ENDS)} back ends "
        f"({total['distinct observations']:,} distinct observations, {total['cpu']:.0f} CPU s): "
        f"{found} findings, {total['inconclusive']} inconclusive\n"
        f"masked: {masked:.2%} of the {total['elements']:,} output elements of "
        f"{total['measured cases']:,} cases; "
        f"{total['shares'] / max(total['measured cases'], 1):.2%} in the average case"
    )
    return int(found > 0 or masked >= MASKED_LIMIT)


if __name__ == "__main__":
    sys.exit(main())
