"""The command that checks a user's own model or weights file."""

from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options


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
@options.path
@options.python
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


COMMANDS = (check,)
