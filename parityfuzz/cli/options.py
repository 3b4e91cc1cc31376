"""What the commands share: options, settings, and how a run ends."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parityfuzz.cases.base import BadInputError

if TYPE_CHECKING:
    from parityfuzz.campaign.summary import Summary
    from parityfuzz.settings import Settings

_Option = Callable[[Callable[..., Any]], Callable[..., Any]]


def duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    from parityfuzz.pyproject import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except BadInputError as error:
        raise click.BadParameter(str(error)) from error


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Checked before a run, so that an hour's results are not lost at its end."""
    if path is not None:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise click.BadParameter(f"{folder} is not a folder that can be written to")
    return path


def output_file(flag: str, name: str, text: str) -> _Option:
    kind = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
    return click.option(flag, name, type=kind, callback=_writable, help=text)


def duration_option(flag: str, text: str) -> _Option:
    return click.option(flag, metavar="DURATION", callback=duration, help=text)


EXISTING_PATH = click.Path(exists=True, path_type=Path)

corpus = click.option(
    "--corpus",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of entries.  [default: corpus]",
)
json_file = output_file("--json", "json_file", "Write the summary as JSON.")
timeout = duration_option("--timeout", "For one case.  [default: 30s]")
memory = click.option(
    "--memory", type=click.IntRange(1), metavar="MIB", help="For one worker.  [default: 4096]"
)
precision = click.option(
    "--precision",
    type=click.FloatRange(0, 1, max_open=True),
    help="The target's relative error per op, such as 1e-3.  [default: what it declares]",
)
release = click.option(
    "--release",
    metavar="VERSION",
    help="Use this release of the target's package (or PACKAGE==VERSION), which pip installs.",
)
option = click.option(
    "--option",
    multiple=True,
    metavar="KEY=VALUE",
    help="Fix one of the target's options. Give it once for each.",
)
path = click.option(
    "--path",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Put this folder first on the target's import path: a checkout.",
)
python = click.option(
    "--python",
    type=click.Path(path_type=Path),
    help="Run the target in this interpreter, which needs only the target's packages.",
)


def settings_from(flags: dict[str, Any]) -> Settings:
    """The flags that were given, over the project's pyproject.toml."""
    from msgspec.structs import replace

    from parityfuzz.pyproject import load_settings

    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    return replace(load_settings(Path.cwd()), **given)


@contextlib.contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def write_output(path: Path | None, content: str) -> None:
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")


def write_json(path: Path | None, data: Any) -> None:
    write_output(path, json.dumps(data, indent=2) + "\n")


def conclude(summary: Summary, json_path: Path | None) -> int:
    from parityfuzz.reports import text
    from parityfuzz.reports.json_summary import summary_json

    click.echo("\n".join(text.summary_lines(summary)))
    for line in text.error_lines(summary):
        click.echo(f"error: {line}", err=True)
    write_json(json_path, summary_json(summary))
    return summary.exit_status
