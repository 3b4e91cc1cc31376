"""Loading a user's adapter or model, here and in repro.py."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from parityfuzz.targets.base import UnavailableError

CHECKOUT_VARIABLE = "PARITYFUZZ_CHECKOUT"
_LOADER = """\
import {module}
import sys
from pathlib import Path


def load_adapter():
    from_this_script, from_the_project = {paths!r}
    paths = Path(__file__).resolve().parent / from_this_script, Path(from_the_project)
    try:
        {load}
    except Exception as error:
        print(f"cannot load the adapter, so nothing was tested: {{error}}", file=sys.stderr)
        sys.exit(2)


adapter = load_adapter()
"""
_FROM_FILE = """\
path = next(filter(Path.is_file, paths), paths[0]).resolve()
        sys.path.insert(0, str(path.parent))
        return runpy.run_path(str(path))[{name!r}]"""
_FROM_MODULE = """\
sys.path[:0] = [str(path.resolve()) for path in paths]
        return getattr(importlib.import_module({location!r}), {name!r})"""
_PATHS = re.compile(rb"(?<=^    from_this_script, from_the_project = ).*", re.MULTILINE)


def load_module(location: str) -> ModuleType:
    """Import FILE.py, or a module by its name."""
    if location.endswith(".py") and not Path(location).is_file():
        raise UnavailableError(f"there is no file {location!r}: check the path")
    try:
        if location.endswith(".py"):
            return _load_file(Path(location).resolve())
        _add_to_path(Path.cwd())
        return importlib.import_module(location)
    except (Exception, SystemExit) as error:
        raise UnavailableError(
            f"{location!r} does not import ({type(error).__name__}: {error}): "
            "mend it until Python imports it"
        ) from error


def _add_to_path(folder: Path) -> None:
    """The checkout of --path stays first."""
    sys.path.insert(int(CHECKOUT_VARIABLE in os.environ), str(folder))


def _load_file(path: Path) -> ModuleType:
    _add_to_path(path.parent)
    name = f"_user_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_function(location: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(load_module(location), name, None)
    if not callable(function):
        raise UnavailableError(f"{location!r} has no function {name!r}: check the name")
    return function


def function_source(location: str, name: str) -> str:
    """Lines for repro.py that bind the user's function to `adapter`, or else exit with status 2."""
    if location.endswith(".py"):
        load = _FROM_FILE.format(name=name)
        return _LOADER.format(module="runpy", paths=(location, location), load=load)
    load = _FROM_MODULE.format(location=location, name=name)
    return _LOADER.format(module="importlib", paths=(".", "."), load=load)


def with_adapter_paths(script: bytes, from_script: str, from_project: str) -> bytes:
    """The target's process, which writes repro.py, does not know where it will be stored."""
    return _PATHS.sub(lambda _: repr((from_script, from_project)).encode(), script, count=1)
