"""Which interpreter runs a target, and what it finds on its import path."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox import releases
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.user_code import CHECKOUT_VARIABLE
from parityfuzz.worker import boot

_PROBE_SECONDS = 60


def server_command(info: TargetInfo, settings: Settings) -> tuple[list[str], dict[str, str]]:
    """The command that starts the target's server, and the variables that it needs."""
    python = interpreter(settings.python) if settings.python else sys.executable
    variables = dict(info.environment)
    folders = []
    if settings.path:
        variables[CHECKOUT_VARIABLE] = str(checkout(settings.path))
        folders.append(variables[CHECKOUT_VARIABLE])
    if settings.release:
        folders.append(str(releases.install(*releases.parse_release(info, settings.release))))
    if folders:
        variables["PYTHONPATH"] = _before("PYTHONPATH", os.pathsep.join(folders))
    if python != sys.executable:
        variables["PATH"] = _before("PATH", os.path.dirname(python))  # for its packages' programs
        variables[boot.LENT_VARIABLE] = os.pathsep.join(_plug_in_locations(info))
    return [python, boot.__file__], variables


def checkout(given: Path) -> Path:
    folder = given.expanduser().resolve()
    if not folder.is_dir():
        raise BadInputError(f"--path {given} is not a folder: name the one that holds the package")
    if os.pathsep in str(folder):
        raise BadInputError(f"Python cannot import from {folder}: take {os.pathsep!r} out of it")
    return folder


@functools.cache
def interpreter(given: Path) -> str:
    """The program that --python means: a path, a name on PATH, or the folder of a venv."""
    path = given.expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    remedy = "name an interpreter, such as .venv/bin/python"
    if not found:
        raise BadInputError(f"--python {given} is not a program: {remedy}")
    python = os.path.abspath(found)  # not resolved: a venv's Python is a link to one without it
    probe = [python, "-c", "import sys; print('%d %d' % sys.version_info[:2])"]
    try:
        done = subprocess.run(
            probe, capture_output=True, stdin=subprocess.DEVNULL, timeout=_PROBE_SECONDS
        )
        major, minor = map(int, done.stdout.split()[-2:])
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise BadInputError(f"--python {given} does not run as a Python: {remedy}") from None
    if (major, minor) < boot.OLDEST_PYTHON:
        oldest = ".".join(map(str, boot.OLDEST_PYTHON))
        raise BadInputError(f"--python {given} is Python {major}.{minor}: use {oldest} or newer")
    return python


def _plug_in_locations(info: TargetInfo) -> list[str]:
    """Where the packages with its Target and its family lie, for a Python that lacks them."""
    modules = [name.rpartition(":")[0] for name in (info.factory, info.family)]
    names = {name.partition(".")[0] for name in modules if not name.endswith(".py")}
    specs = map(importlib.util.find_spec, filter(str.isidentifier, names - {"parityfuzz"}))
    return [
        str(next(iter(spec.submodule_search_locations or [spec.origin]))) for spec in specs if spec
    ]


def _before(variable: str, first: str) -> str:
    return os.pathsep.join(filter(None, [first, os.environ.get(variable)]))
