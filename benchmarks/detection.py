"""How soon a run finds each planted fault, from an empty corpus.

    python -m benchmarks.detection seconds lowering --seeds 5 --limit 30
    python -m benchmarks.detection seconds attributes values sizes structure --limit 60
    python -m benchmarks.detection cases --seeds 5 --limit 4000

`seconds` is one real run for each fault and seed, start-up and reduction included. `cases` counts
the cases up to the first wrong verdict, for all faults in one pass of one process: it is far
cheaper, and the same on every machine.
"""

import importlib
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import torch

from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.campaign.run import Settings, run_campaign
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import FEATURES
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.torch_adapter.target import TorchAdapter
from parityfuzz.targets.user_code import load_module

FOLDER = Path(__file__).parent / "faults"
FILES = ("lowering", "attributes", "values", "sizes", "structure")
FEATURE_FILES = FEATURES  # a run meets these faults under the feature of the same name

# The very module that the fault files import: a second copy would not know their exception.
sys.path.insert(0, str(FOLDER))
planting = importlib.import_module("planting")


class Planted(NamedTuple):
    name: str
    file: Path
    per_call: Any  # the function of one call, or None for a fault that is a whole adapter


def planted_in(files: Sequence[str], only: Collection[str] = ()) -> list[Planted]:
    paths = [FOLDER / f"{file}.py" for file in files]
    catalogs = [load_module(str(path)).catalog for path in paths]
    return [
        Planted(name, path, catalog.faults.get(name))
        for path, catalog in zip(paths, catalogs, strict=True)
        for name in catalog.adapters
        if not only or name in only
    ]


def seconds_to_find(fault: Planted, seed: int, limit: float, jobs: int) -> float | None:
    with tempfile.TemporaryDirectory() as corpus:
        settings = Settings(
            targets=(f"torch:{fault.file}:{fault.name}",),
            time=limit,
            seed=seed,
            jobs=jobs,
            corpus=Path(corpus),
            max_findings=1,
            feature=(fault.file.stem,) if fault.file.stem in FEATURE_FILES else (),
        )
        began = time.monotonic()
        summary = run_campaign(settings)
        if summary.errors:
            raise click.ClickException(f"{fault.name}: {summary.errors[0]}")
        return time.monotonic() - began if summary.findings else None


def passing_cases(seed: int) -> Iterator[Graph]:
    """The cases of a one-job run for as long as all of them pass."""
    feedback, traits, first = Feedback(), TorchAdapter.traits, 0
    while True:
        plan = FAMILY.plan(RandomDraw(f"{seed}:plan:{first}"), feedback, None)
        for index in range(first, first + traits.stretch):
            graph = draw_case(FAMILY, traits, plan, seed, index, Counter())
            assert isinstance(graph, Graph)
            yield graph
            feedback.compared.update(FAMILY.marks(graph))
        first += traits.stretch


class _Probe(planting.Faulty):  # type: ignore[name-defined, misc]
    """Runs a graph rightly, and notes the faults that would have changed a call."""

    def __init__(self, faults: Sequence[Planted]) -> None:
        super().__init__([fault.per_call for fault in faults if fault.per_call])
        self.touched = {fault.name for fault in faults if not fault.per_call}

    def spoil(self, call: Any) -> Any:
        for fault in self.faults:
            try:
                touched = planting.wrong_result(fault, call) is not None
            except IndexError:  # a planted error
                touched = True
            if touched:
                self.touched.add(fault.__name__)
        return call.out


def exposed_by(graph: Graph, faults: dict[Planted, TorchAdapter]) -> list[Planted]:
    probe = _Probe(list(faults))
    for index in set(graph.rounds):
        planting.run_under(probe, to_module(graph), aten.input_tensors(graph, index))
    return [f for f, target in faults.items() if f.name in probe.touched and _fails(target, graph)]


def _fails(target: TorchAdapter, graph: Graph) -> bool:
    try:
        observation = target.run(graph)
    except (IndexError, RuntimeError):  # planted, or a later op that trips over a wrong result
        return True
    return bool(FAMILY.judge(graph, observation, target.traits).failures)


def cases_to_find(faults: Sequence[Planted], seed: int, limit: int) -> dict[str, int]:
    left = {fault: TorchAdapter(str(fault.file), fault.name) for fault in faults}
    found = {}
    for count, graph in enumerate(passing_cases(seed), 1):
        for fault in exposed_by(graph, left):
            found[fault.name] = count
            del left[fault]
        if not left or count >= limit:
            break
    return found


@click.command(help=__doc__)
@click.argument("unit", type=click.Choice(["seconds", "cases"]))
@click.argument("files", type=click.Choice([*FILES, *FEATURE_FILES]), nargs=-1)
@click.option("--seeds", default=1, help="Seeds for each fault.")
@click.option("--first-seed", default=1)
@click.option("--limit", type=int, required=True, help="Seconds or cases, for each run.")
@click.option("--jobs", default=1, help="Jobs of a timed run.")
@click.option("--only", multiple=True, help="One fault's name.")
def main(
    unit: str,
    files: tuple[str, ...],
    seeds: int,
    first_seed: int,
    limit: int,
    jobs: int,
    only: tuple[str, ...],
) -> None:
    torch.set_num_threads(1)
    faults = planted_in(files or FILES, only)
    if unit == "cases" and set(files) & set(FEATURE_FILES):
        raise click.UsageError("the faults of a feature are measured in `seconds`")
    numbers = range(first_seed, first_seed + seeds)
    counted = [cases_to_find(faults, seed, limit) for seed in numbers] if unit == "cases" else []
    costs: dict[str, list[float | None]] = {}
    for fault in faults:
        row: list[float | None] = [found.get(fault.name) for found in counted]
        row = row or [seconds_to_find(fault, seed, limit, jobs) for seed in numbers]
        cells = "".join(f"{'missed' if cost is None else f'{cost:.0f}':>8}" for cost in row)
        click.echo(f"{fault.file.stem:<11}{fault.name:<52}{cells}")
        costs.setdefault(fault.file.stem, []).extend(row)
    for file, row in costs.items():
        hits = [cost for cost in row if cost is not None]
        spread = f"; median {statistics.median(hits):.0f}, worst {max(hits):.0f}" if hits else ""
        click.echo(f"{file}: {len(hits)} of {len(row)} found within {limit} {unit}{spread}")


if __name__ == "__main__":
    main()
