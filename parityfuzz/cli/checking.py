"""The command that checks a user's own model or weights file."""

from pathlib import Path
from typing import Any

import click

from parityfuzz.cli import options


@click.command()
@click.argument(
    "paths",
    metavar="MODEL...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option("--target", help="For a .pt2 or .py model.  [default: the file's TARGET, or ggml]")
@options.output_file("--fix", "fix", "Write an aligned copy of a .safetensors file here.")
@options.duration_option("--timeout", "For one run of the model.  [default: 10m]")
@options.memory
@options.corpus
@options.json_file
@options.precision
@options.release
@options.path
@options.python
def check(
    paths: tuple[Path, ...],
    target: str | None,
    fix: Path | None,
    json_file: Path | None,
    **flags: Any,
) -> int:
    """Check one model on a target, or its weights.

    MODEL is a .pt2, or a .py with `Model` and `inputs()`. Both are code: check only those that you
    trust. Or it is a .pte, or a checkpoint: a folder, an index.json or some .safetensors files.
    """
    model = paths[0]
    if (
        len(paths) == 1
        and not fix
        and model.suffix.lower() in (".pt2", ".py")
        and not model.is_dir()
    ):
        from parityfuzz.checks.model import check_model
        from parityfuzz.reports.terminal import TerminalReporter

        settings = options.settings_from(flags | {"timeout": flags["timeout"] or 600.0})
        with TerminalReporter() as reporter:
            summary = check_model(model, target, settings, reporter)
        return options.conclude(summary, json_file)
    from parityfuzz.checks.weights import check_weights
    from parityfuzz.reports.text import printable

    report = check_weights(paths, fix)
    click.echo(printable(report.text))
    options.write_json(json_file, {"targets": {}, "findings": [], "ok": report.ok, **report.data})
    return int(report.outcome)


COMMANDS = (check,)
