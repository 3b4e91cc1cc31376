"""The commands that look for bugs."""

from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options
from parityfuzz.engine.settings import MAX_JOBS, MAX_OPS


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.duration_option("--time", "Wall time in all.  [default: 60s, unless --cases is given]")
@click.option("--cases", type=click.IntRange(1), help="Cases for each target.")
@click.option("--seed", type=int, help="[default: random]")
@click.option("--ops", type=click.IntRange(1, MAX_OPS), help="Ops per graph.  [default: mixed]")
@click.option("--jobs", type=click.IntRange(1, MAX_JOBS), help="[default: one for each core]")
@options.timeout
@options.duration_option("--reduce-time", "For reducing one finding.  [default: 60s]")
@options.memory
@click.option("--max-findings", type=click.IntRange(1), help="Stop after this many new ones.")
@options.corpus
@options.json_file
@options.output_file("--markdown", "markdown", "Write the summary as Markdown.")
@options.precision
@options.release
@click.option("--guided", is_flag=True, default=None, help="Follow the target's Python coverage.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
def run(json_file: Path | None, markdown: Path | None, **flags: Any) -> int:
    """Fuzz targets, and reduce what fails into the corpus.

    A TARGET is a name from `parityfuzz targets`, or your own system: torch:FILE.py:FUNC,
    jax:FILE.py:FUNC or aligner:FILE.py:FUNC. With none, the default targets run.
    """
    from parityfuzz.engine.campaign import run_campaign
    from parityfuzz.reports.markdown import job_summary
    from parityfuzz.reports.terminal import TerminalReporter

    with options.stop_on_signals() as stop:
        with TerminalReporter() as reporter:
            summary = run_campaign(options.settings_from(flags), reporter, stop)
        status = options.conclude(summary, json_file)
        options.write_output(markdown, job_summary(summary.findings, summary.targets))
    return status


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", help="For a .pt2 or .py model.  [default: the file's TARGET, or ggml]")
@options.output_file("--fix", "fix", "Write an aligned copy of a .safetensors file here.")
@options.duration_option("--timeout", "For one run of the model.  [default: 10m]")
@options.memory
@options.corpus
@options.json_file
@options.precision
@options.release
def check(
    model: Path, target: str | None, fix: Path | None, json_file: Path | None, **flags: Any
) -> int:
    """Check one model on a target, or one weights file.

    MODEL is a .pt2, a .py with `Model` and `inputs()`, a .safetensors or a .pte. The first two
    are code: check only those that you trust.
    """
    suffix = model.suffix.lower()
    if suffix not in (".pt2", ".py", ".safetensors", ".pte"):
        raise BadInputError(f"{model} is not a .pt2, .py, .safetensors or .pte file")
    if fix and suffix != ".safetensors":
        raise BadInputError("--fix is for .safetensors files")
    if suffix in (".pt2", ".py"):
        from parityfuzz.checks.model import check_model
        from parityfuzz.reports.terminal import TerminalReporter

        settings = options.settings_from(flags | {"timeout": flags["timeout"] or 600.0})
        with TerminalReporter() as reporter:
            summary = check_model(model, target, settings, reporter)
        return options.conclude(summary, json_file)
    from parityfuzz.checks.pte_file import check_pte
    from parityfuzz.checks.safetensors_file import check_safetensors
    from parityfuzz.reports.text import printable

    report = check_pte(model) if suffix == ".pte" else check_safetensors(model, fix)
    click.echo(printable(report.text))
    options.write_json(json_file, {"targets": {}, "findings": [], "ok": report.ok, **report.data})
    return 0 if report.ok else 1


@click.command()
def targets() -> None:
    """List the targets, and say which are installed."""
    from parityfuzz.targets.catalog import all_targets, installed_version

    rows = [("TARGET", "FAMILY", "PACKAGE", "WHAT IT RUNS")]
    for info in all_targets():
        if info.missing_packages():
            package, summary = "not installed", f"{info.summary} ({info.remedy()})"
        else:
            package = " ".join(f"{name} {installed_version(name)}" for name in info.packages[:1])
            summary = info.summary
        rows.append((info.name + " *" * info.default, info.family, package, summary))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo("\n* runs when no target is named")
    click.echo("Your own system: torch:FILE.py:FUNC, jax:FILE.py:FUNC or aligner:FILE.py:FUNC")


@click.command()
@click.argument("target")
@click.option("--seed", type=int, required=True)
@click.option("--index", type=click.IntRange(0), required=True)
@options.corpus
def draw(target: str, seed: int, index: int, **flags: Any) -> int:
    """Draw one case of an earlier run again, print it, and run it."""
    from collections import Counter

    from parityfuzz.engine.corpus import Corpus
    from parityfuzz.engine.explorer import draw_case
    from parityfuzz.engine.history import History
    from parityfuzz.engine.session import Session
    from parityfuzz.reports.text import printable

    settings = options.settings_from(flags)
    plan = History(Corpus(settings.corpus), target).plan_of(seed, index)
    with Session(target, settings) as session:
        case = draw_case(session.family, session.traits, plan, seed, index, Counter())
        click.echo(printable(session.family.describe(case)))
        verdict = session.plain_verdict(case)
    if not verdict.compared:
        raise BadInputError(f"not compared: {verdict.unsupported or verdict.inconclusive}")
    failures = [f"{failure.kind}: {failure.symptom}" for failure in verdict.failures]
    click.echo(printable("\n".join(failures) or "passed"))
    return 1 if failures else 0


COMMANDS = (run, check, targets, draw)
