"""Count findings on honest back ends, and the share of elements that the oracle masks.

    python -m benchmarks.false_alarms --cases 100000 --jobs 2

Every case runs on each back end. One case in ten is measured, and one in fifty also runs on a back
end that returns 12345 everywhere. Exits 1 on a finding, where 5% or more is masked, or where the
oracle is blind to most results of some op.

With --conditions, the back ends take turns. They have several threads, a fifth of the graphs have
large tensors, and later calls have another layout wherever that cannot change the result.
"""

import argparse
import faulthandler
import functools
import multiprocessing
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import torch
from msgspec.structs import replace

from benchmarks.honest import BACK_ENDS, QUANTIZED_BACK_ENDS, eager, observe
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import FEATURE_SETS, QUANTIZED, Odds, features_in
from parityfuzz.cases.verdict import Failure, Traits, Verdict
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.oracles.graph import judge
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.conditions import LAYOUT, SEVERAL_THREADS, THREADS, threads_of
from parityfuzz.targets.graph_runs import EVERY_DTYPE
from parityfuzz.targets.layouts import why_layout_matters

BATCH = 50
MEASURED_ONE_IN = 10
MASKED_LIMIT, BLIND_LIMIT = 0.05, 0.5
OPS_SHOWN, LEAST_CASES = 12, 20  # an op in fewer measured cases has no figure


def batch_of_cases(
    seed: int, size: int | None = None, feature: str = "", conditions: bool = False
) -> Iterator[Graph]:
    """Every third batch is drawn as scouts are, with every dtype."""
    plan = FAMILY.plan(RandomDraw(f"plan {seed}"), Feedback(promise={}), size)
    scouting = plan.scouting | Odds.parse(EVERY_DTYPE) if seed % 3 == 2 else Odds()
    plan = replace(plan, odds=plan.odds | scouting, features=features_in(feature))
    if conditions:
        plan = replace(plan, odds=plan.odds | Odds(flavours={"large": 0.2}))
    for index in range(BATCH):
        graph = FAMILY.draw(RandomDraw(f"case {seed} {index}"), plan, Counter())
        yield under_conditions(graph, ("permuted", "sliced")[index % 2]) if conditions else graph


def under_conditions(graph: Graph, layout: str) -> Graph:
    both = replace(graph, options={THREADS: SEVERAL_THREADS, LAYOUT: layout})
    return replace(graph, options={THREADS: SEVERAL_THREADS}) if why_layout_matters(both) else both


def observed(graph: Graph, step) -> tuple[Round, ...]:
    torch.set_num_threads(threads_of(graph))
    try:
        return observe(graph, step)
    finally:
        torch.set_num_threads(1)


def first_failure(graph: Graph, step) -> Failure | None:
    if why_layout_matters(graph):  # the reducer may come upon such a graph
        return None
    return next(iter(judge(graph, observed(graph, step), Traits(), measure=False).failures), None)


def back_ends(feature: str) -> dict:
    return QUANTIZED_BACK_ENDS if QUANTIZED in features_in(feature) else BACK_ENDS


def report(graph: Graph, step, failure: Failure) -> str:
    small = FAMILY.reduce(graph, failure, lambda case: first_failure(case, step))
    failure = first_failure(small, step) or failure
    return f"{FAMILY.describe(small)}\nexpected {failure.expected}\nseen     {failure.seen}\n"


def count_shares(verdict: Verdict, counts: Counter[str]) -> None:
    """Each case weighs the same, in all and for each of its ops."""
    for key, elements in verdict.counts.items():
        if key.startswith("elements") and elements:
            op = key.removeprefix("elements")
            counts[f"cases with{op}"] += 1
            for kind in ("masked", "loose"):
                counts[f"{kind} shares{op}"] += verdict.counts[kind + op] / elements


def garbage(observation: Sequence[Round]) -> list[Round]:
    def filled(array: Array) -> Array:
        return Array.of(torch.full(array.shape, 12345).to(array.torch().dtype))

    return [Round(tuple(map(filled, one.outputs))) for one in observation]


def count_garbage(graph: Graph, observation: Sequence[Round], counts: Counter[str]) -> None:
    # 12345 is True as a boolean, which may well be right.
    if any(array.size and array.dtype != "bool" for array in observation[0].outputs):
        verdict = judge(graph, garbage(observation), Traits(), measure=False)
        outcome = (
            "convicted" if verdict.failures else "passed" if verdict.passed else "inconclusive"
        )
        counts[f"garbage {outcome}"] += 1


def run_batch(
    seed: int, feature: str = "", conditions: bool = False, each_on: int = 0
) -> tuple[Counter[str], list[str]]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    counts, findings = Counter[str](), []
    started = time.process_time()
    for index, graph in enumerate(batch_of_cases(seed, feature=feature, conditions=conditions)):
        counts["cases"] += 1
        judged, steps = [], list(back_ends(feature).items())
        turns = range(seed + index, seed + index + each_on)
        for name, step in [steps[turn % len(steps)] for turn in turns] or steps:
            observation = observed(graph, step)
            if observation in judged:
                continue
            measure = not judged and index % MEASURED_ONE_IN == 0
            judged.append(observation)
            verdict = judge(graph, observation, Traits(), measure)
            counts.update(verdict.counts, inconclusive=int(not verdict.compared))
            if measure:
                count_shares(verdict, counts)
            if measure and not index:
                count_garbage(graph, observation, counts)
            if verdict.failures and conditions and first_failure(graph, eager):
                counts["inconclusive"] += 1  # as the control of the torch targets has it
                print(f"eager torch is wrong in batch {seed}, case {index}", flush=True)
                continue
            for failure in verdict.failures[:1]:
                where = f"{name}, batch {seed}, case {index}"
                findings.append(f"{where}: {failure.symptom}\n{report(graph, step, failure)}")
        counts["distinct observations"] += len(judged)
    counts["cpu"] = time.process_time() - started
    return counts, findings


def each_batch(run: Callable, seeds: range, jobs: int) -> Iterator:
    """Eager torch crashes on a few graphs. Later batches then take the place of the lost ones."""
    fork = multiprocessing.get_context("fork")
    while seeds:
        with ProcessPoolExecutor(jobs, fork, initializer=faulthandler.enable) as pool:
            try:
                for result in pool.map(run, seeds):
                    seeds = seeds[1:]
                    yield result
            except BrokenProcessPool:
                print(f"lost to a crash: the batches {list(seeds[:jobs])}", flush=True)
                seeds = range(seeds.start + jobs, seeds.stop + jobs)


def blindest_ops(total: Counter[str]) -> list[tuple[str, int, float, float]]:
    """The op, its measured cases, and the masked and the loose share of its results."""
    ops = [key.removeprefix("cases with:") for key in total if key.startswith("cases with:")]
    rows = [
        (op, cases, total[f"masked shares:{op}"] / cases, total[f"loose shares:{op}"] / cases)
        for op in ops
        if (cases := total[f"cases with:{op}"]) >= LEAST_CASES
    ]
    return sorted(rows, key=lambda row: -row[2] - row[3])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="of the first batch of 50 cases")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--feature", choices=FEATURE_SETS, default="", help="that every graph has")
    parser.add_argument("--conditions", action="store_true", help="threads, sizes and layouts")
    parser.add_argument("--each-on", type=int, help="back ends for each case, in place of all")
    options = parser.parse_args()
    each_on = options.each_on or int(options.conditions)
    seeds = range(options.seed, options.seed + -(-options.cases // BATCH))
    total, found = Counter[str](), 0
    run = functools.partial(
        run_batch, feature=options.feature, conditions=options.conditions, each_on=each_on
    )
    for counts, findings in each_batch(run, seeds, options.jobs):
        total.update(counts)
        found += len(findings)
        print(*findings, sep="\n", end="\n" * bool(findings), flush=True)
    masked, measured = total["masked"] / max(total["elements"], 1), max(total["cases with"], 1)
    print(
        f"{total['cases']:,} cases on {each_on or len(back_ends(options.feature))} back ends "
        f"({total['distinct observations']:,} distinct observations, {total['cpu']:.0f} CPU s): "
        f"{found} findings, {total['inconclusive']} inconclusive\n"
        f"masked: {masked:.2%} of the {total['elements']:,} output elements of "
        f"{total['cases with']:,} cases; "
        f"in the average case {total['masked shares'] / measured:.2%}, "
        f"and {total['loose shares'] / measured:.2%} more are loose\n"
        f"12345 everywhere: {total['garbage convicted']:,} convicted, "
        f"{total['garbage inconclusive']} inconclusive, {total['garbage passed']} passed\n\n"
        "| Op | Cases | Masked | Loose |\n|---|--:|--:|--:|"
    )
    rows = blindest_ops(total)
    for op, cases, its_masked, loose in rows[:OPS_SHOWN]:
        print(f"| `{op}` | {cases} | {its_masked:.1%} | {loose:.1%} |")
    is_blind = any(its_masked + loose >= BLIND_LIMIT for _, _, its_masked, loose in rows)
    return int(found > 0 or masked >= MASKED_LIMIT or is_blind)


if __name__ == "__main__":
    sys.exit(main())
