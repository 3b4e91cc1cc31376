"""The `parityfuzz` command. Commands import what they need, so that --help needs no framework."""

import os
import signal
import sys
from typing import NoReturn

import click

import parityfuzz
from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import checking, entries, fuzzing, replaying, reporting, targets
from parityfuzz.cli.lasting import lasting_output, on_signals


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(parityfuzz.__version__)
def _group() -> None:
    """Find silent bugs in model converters, compilers and loaders.

    Exit status: 0 nothing new, 1 a new finding, 2 bad usage or input, or nothing was compared.
    """


for _module in (fuzzing, checking, replaying, entries, reporting, targets):
    for _command in _module.COMMANDS:
        _group.add_command(_command)


def main() -> NoReturn:
    try:
        with lasting_output(), on_signals(signal.default_int_handler):
            status = _group(prog_name="parityfuzz", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        status = _fail("interrupted")
    except BadInputError as error:
        status = _fail(str(error))
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        if os.environ.get("PARITYFUZZ_DEBUG"):
            raise
        status = _fail(f"parityfuzz's own fault: {error!r}. PARITYFUZZ_DEBUG=1 shows where")
    sys.exit(status or 0)


def _fail(message: str) -> int:
    click.echo(f"error: {message}", err=True)
    return 2
