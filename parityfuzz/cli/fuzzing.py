"""The commands that look for bugs."""

import os
from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cli import options
from parityfuzz.cli.lasting import stop_on_signals
from parityfuzz.settings import MAX_JOBS, MAX_OPS, Settings


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.duration_option("--time", "Wall time in all.  [default: 60s, unless --cases is given]")
@click.option("--cases", type=click.IntRange(1), help="Cases for each target.")
@click.option("--seed", type=int, help="[default: random]")
@click.option("--ops", type=click.IntRange(1, MAX_OPS), help="Ops per graph.  [default: mixed]")
@click.option("--op", multiple=True, metavar="NAME,...", help="Every graph has one of these ops.")
@click.option("--dtype", multiple=True, metavar="NAME,...", help="Draw tensors of these dtypes.")
@click.option(
    "--feature",
    multiple=True,
    metavar="NAME,...",
    help="Give each graph one of these: dynamic, state, gradients, quantized, aliasing. "
    "A plus joins them, as in dynamic+state.",
)
@click.option(
    "--from",
    "from_model",
    type=click.Path(path_type=Path),
    metavar="MODEL",
    help="Vary pieces of this model: a .py file as `check` takes it, a .pt2 or a .onnx.",
)
@options.option
@click.option(
    "--jobs", type=click.IntRange(1, MAX_JOBS), help="[default: one for each usable core]"
)
@options.timeout
@options.duration_option("--reduce-time", "For reducing one finding.  [default: 60s]")
@options.memory
@click.option("--max-findings", type=click.IntRange(1), help="Stop after this many new ones.")
@options.corpus
@options.json_file
@options.output_file("--markdown", "markdown", "Write the summary as Markdown.")
@options.precision
@options.release
@options.path
@options.python
@click.option(
    "--baseline",
    metavar="WHAT",
    help="Report only what this gets right: 'installed', a release, or another TARGET.",
)
@click.option(
    "--no-shortcuts", is_flag=True, default=None, help="Run every case by the public API alone."
)
@click.option("--guided", is_flag=True, default=None, help="Follow the target's Python coverage.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--verbose", "-v", is_flag=True, help="List the ops, passes, lines and refusals too.")
def run(json_file: Path | None, markdown: Path | None, verbose: bool, **flags: Any) -> int:
    """Fuzz targets, and reduce what fails into the corpus.

    A TARGET is a name from `parityfuzz targets`, or your own system: torch:FILE.py:FUNC,
    jax:FILE.py:FUNC, onnx:FILE.py:FUNC or aligner:FILE.py:FUNC. With none, the default targets run.
    """
    from parityfuzz.campaign.run import run_campaign
    from parityfuzz.reports.changes import annotations
    from parityfuzz.reports.terminal import TerminalReporter
    from parityfuzz.reports.text import printable

    settings = _with_model_seeds(options.settings_from(flags | {"verbose": verbose}))
    _install_releases(settings)
    with stop_on_signals() as stop:
        with TerminalReporter(settings.where_flags) as reporter:
            summary = run_campaign(settings, reporter, stop)
        if settings.path and os.environ.get("GITHUB_ACTIONS") == "true":
            for line in annotations(summary, settings.path):
                click.echo(printable(line))
        return options.conclude(summary, json_file, markdown, settings.where_flags, verbose=verbose)


def _with_model_seeds(settings: Settings) -> Settings:
    if settings.from_model is None:
        return settings
    if settings.asks_for_certain_graphs:
        raise BadInputError(
            "--from takes its graphs from the model: leave out --ops, --op, --dtype and --feature"
        )
    from parityfuzz.cli.supervising import supervised

    def cut_seeds() -> tuple[bytes, ...]:
        from parityfuzz.checks.model_seeds import model_seeds

        return model_seeds(path)

    path = settings.from_model
    return replace(settings, model_seeds=supervised(cut_seeds, path))


def _install_releases(settings: Settings) -> None:
    """Before the run begins, so that pip takes none of its time."""
    from parityfuzz.sandbox.baseline.choice import choose_baseline
    from parityfuzz.sandbox.selection import select_targets

    if len(settings.targets) == 1 and not settings.scheduler:
        [info] = select_targets(settings)
        if settings.baseline is not None:
            choose_baseline(info, settings)


@click.command()
@click.argument("target")
@click.option("--seed", type=int, required=True)
@click.option("--index", type=click.IntRange(0), required=True)
@options.corpus
def draw(target: str, seed: int, index: int, **flags: Any) -> int:
    """Draw one case of an earlier run again, print it, and run it."""
    from collections import Counter

    from parityfuzz.campaign.history import History
    from parityfuzz.campaign.jobs.drawing import draw_case
    from parityfuzz.reports.text import printable
    from parityfuzz.sandbox.session import Session
    from parityfuzz.store.corpus import Corpus

    settings = options.settings_from(flags)
    plan = History(Corpus(settings.corpus), target).plan_of(seed, index)
    with Session(target, settings) as session:
        case = draw_case(session.family, session.traits, plan, seed, index, Counter())
        click.echo(printable(session.family.describe(case)))
        verdict = session.fresh_verdict(case)
    if not verdict.compared:
        raise BadInputError(f"not compared: {verdict.unsupported or verdict.inconclusive}")
    failures = [f"{failure.kind}: {failure.symptom}" for failure in verdict.failures]
    click.echo(printable("\n".join(failures) or "passed"))
    return 1 if failures else 0


COMMANDS = (run, draw)
