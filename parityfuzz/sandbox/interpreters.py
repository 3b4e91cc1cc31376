"""What is known of a Python interpreter, from asking it once."""

import functools
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import msgspec

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.worker.boot import OLDEST_PYTHON

_PROBE_SECONDS = 60
# Any Python can run this. The first line keeps the working directory off its path.
_PROBE = """
import sys; sys.path[:] = filter(None, sys.path)
import json, site
sites = site.getsitepackages() + [site.getusersitepackages()]
print("\\n" + json.dumps([sys.version_info[:3], [s for s in sys.path if s in sites], sys.path]))
"""


class Interpreter(Record, frozen=True):
    program: str
    version: tuple[int, int, int]
    sites: tuple[str, ...]  # the folders in which its packages are installed
    path: tuple[str, ...]

    def distribution(self, package: str, *before: Path) -> metadata.Distribution | None:
        """The copy that it would import, with the folders `before` ahead of its path."""
        found = metadata.distributions(name=package, path=[*map(str, before), *self.path])
        return next(iter(found), None)


@functools.cache
def interpreter(given: Path) -> Interpreter:
    """The one that --python means: a path, a name on PATH, or the folder of a venv."""
    path = given.expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    remedy = "name an interpreter, such as .venv/bin/python"
    if not found:
        raise BadInputError(f"--python {given} is not a program: {remedy}")
    program = os.path.abspath(found)  # not resolved: a venv's Python is a link to one without it
    try:
        done = subprocess.run(
            [program, "-c", _PROBE],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=_PROBE_SECONDS,
        )
        answer = msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2])
        version, sites, folders = map(tuple, answer)
    except (OSError, ValueError, TypeError, msgspec.DecodeError, subprocess.TimeoutExpired):
        raise BadInputError(f"--python {given} does not run as a Python: {remedy}") from None
    if version < OLDEST_PYTHON:
        raise BadInputError(
            f"--python {given} is Python {dotted(version)}: use {dotted(OLDEST_PYTHON)} or newer"
        )
    return Interpreter(program, version, sites, folders)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
