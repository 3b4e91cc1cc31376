"""The command that checks a user's own model or weights file."""

import mmap
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.model.request import is_hub_id
from parityfuzz.cli import options

_DTYPES = ("float16", "bfloat16", "float32", "float64")
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OF_THE_REQUEST = ("target", "artifact", "inputs", "cases", "dtype", "layers", "html", "time")
_BOUNDS = ("min_cosine", "min_top1")


@click.command()
@click.argument(
    "paths", metavar="MODEL...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--target", help="[default: the file's TARGET, what runs its format, or ggml]")
@click.option(
    "--artifact",
    type=options.EXISTING_PATH,
    help="Check this file against the model: .onnx, .pte, .mlpackage, .gguf, or ggml's .json.",
)
@click.option(
    "--inputs",
    multiple=True,
    type=_EXISTING_FILE,
    help="A .safetensors or .npz file with the tensors of one call. Give it once for each.",
)
@click.option(
    "--cases",
    type=click.IntRange(min=0),
    help="Draw this many further inputs like the example.  [default: up to 12]",
)
@click.option(
    "--dtype", type=click.Choice(_DTYPES), help="Cast the model and its float inputs to this."
)
@click.option(
    "--min-cosine", type=click.FloatRange(-1, 1), help="Exit 1 if an output's cosine is lower."
)
@click.option(
    "--min-top1", type=click.FloatRange(0, 1), help="Exit 1 if its top-1 agreement is lower."
)
@options.option
@click.option("--layers", is_flag=True, help="Print the error after each layer.")
@options.output_file("--html", "html", "Write a page with a plot of the error after each layer.")
@options.duration_option("--time", "For the hunt that follows the verdict.  [default: 5m]")
@options.output_file("--fix", "fix", "Write an aligned copy of a .safetensors file here.")
@options.duration_option("--timeout", "For one run of the model.  [default: 10m]")
@options.memory
@options.corpus
@options.json_file
@options.precision
@options.release
@options.path
@options.python
def check(paths: tuple[Path, ...], fix: Path | None, json_file: Path | None, **flags: Any) -> int:
    """Check one model on a target, or its weights.

    MODEL is a .pt2, or a .py with `Model` and `inputs()`. Both are code: check only those that you
    trust. It may be a .onnx, or, with --artifact or --target, a Hugging Face id or folder. Or it is
    a .pte, or a checkpoint: a folder, an index.json or some .safetensors files.

    Exit status: 0 right, 1 wrong, 2 it could not be judged.
    """
    model = paths[0]
    if len(paths) == 1 and not fix and _is_model(model, flags):
        return _check_apart(model, flags, json_file)
    for path in paths:
        if not path.exists():
            raise BadInputError(f"{path} does not exist: check the path")
    # Scripts pass --corpus to every command alike, and it changes no answer about a file.
    _refuse(
        flags,
        flags.keys() - {"corpus"},
        f"is for a model, and {model} is checked by itself. To run an exported file, "
        "write: parityfuzz check MODEL.py --artifact FILE",
    )
    from parityfuzz.checks.weights import check_weights
    from parityfuzz.reports.text import printable

    report = check_weights(paths, fix)
    click.echo(printable(report.text))
    options.write_json(json_file, {"targets": {}, "findings": [], "ok": report.ok, **report.data})
    return int(report.outcome)


def _is_model(path: Path, flags: dict[str, Any]) -> bool:
    if path.is_file():
        return path.suffix.lower() in (".pt2", ".py", ".onnx")
    # A folder alone is a checkpoint.
    return bool((flags["artifact"] or flags["target"]) and (path.is_dir() or is_hub_id(path)))


def _check_apart(model: Path, flags: dict[str, Any], json_file: Path | None) -> int:
    from parityfuzz.cli.supervising import CrashError, supervised

    is_wrong = mmap.mmap(-1, 1)  # shared with the child
    try:
        return supervised(lambda: _check_model(model, flags, json_file, is_wrong), model)
    except CrashError:
        if not is_wrong[0]:
            raise
        click.echo("error: the reference crashed after the verdict, so no cause is named", err=True)
        return 1


def _refuse(flags: dict[str, Any], names: Collection[str], reason: str) -> None:
    for name, value in flags.items():
        if name in names and value is not None and value is not False and value != ():
            raise BadInputError(f"--{name.replace('_', '-')} {reason}")


def _check_model(
    model: Path, flags: dict[str, Any], json_file: Path | None, is_wrong: mmap.mmap
) -> int:
    from parityfuzz.checks.artifact.formats import is_for_llama_cpp
    from parityfuzz.checks.model.check import check_model
    from parityfuzz.checks.model.request import HUNT_SECONDS, Request, is_onnx
    from parityfuzz.checks.summary import CheckSummary
    from parityfuzz.reports import check_text, text
    from parityfuzz.reports.check_html import check_page
    from parityfuzz.reports.terminal import TerminalReporter

    if is_onnx(model):
        _refuse(flags, ("dtype",), "is for a torch model: a .onnx has its dtypes built in")
    if flags["artifact"] and is_for_llama_cpp(flags["artifact"]):
        unused = ("inputs", "dtype", "layers", "html", "time", "precision")
        _refuse(flags, unused, "is not for a file of llama.cpp")
    elif artifact := flags["artifact"] or (model if is_onnx(model) else None):
        _refuse(flags, ("option", "time"), "is for a target's own export, not for --artifact")
        if artifact.suffix.lower() not in (".onnx", ".mlpackage"):
            _refuse(flags, ("layers",), "needs a file that shows its tensors: .onnx or .mlpackage")
    request = Request(
        model,
        flags["target"],
        flags["artifact"],
        flags["inputs"],
        flags["dtype"] or "",
        layers=bool(flags["layers"] or flags["html"]),
        hunt_seconds=HUNT_SECONDS if flags["time"] is None else flags["time"],
        cases=flags["cases"],
        **{name: flags[name] for name in _BOUNDS},
    )
    shared = {name: value for name, value in flags.items() if name not in _OF_THE_REQUEST + _BOUNDS}
    settings = options.settings_from(shared | {"timeout": flags["timeout"] or 600.0})
    shown = []

    def show(summary: CheckSummary) -> None:
        shown.append(summary.verdict)
        is_wrong[0] = summary.outcome == "wrong"
        click.echo("\n".join(check_text.verdict_lines(summary)))

    summary = check_model(request, settings, TerminalReporter(settings.where_flags), show)
    layers = check_text.table_lines("after the layer", summary.layers, judged=False)
    lines = [*(layers if flags["layers"] else ()), *check_text.closing_lines(summary)]
    if not summary.errors and (summary.findings or shown != [summary.verdict]):
        lines.append(text.printable(summary.verdict))
    click.echo("\n".join(lines))
    for error in summary.errors:
        click.echo(f"error: {text.printable(error)}", err=True)
    options.write_json(json_file, check_text.check_json(summary))
    if flags["html"]:
        options.write_output(flags["html"], check_page(summary))
    options.mark_reported(summary)
    return summary.exit_status


COMMANDS = (check,)
