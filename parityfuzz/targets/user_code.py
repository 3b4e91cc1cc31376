"""Loading a user's adapter or model, here and in repro.py."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from parityfuzz.targets.base import UnavailableError


def load_module(location: str) -> ModuleType:
    """Import FILE.py, or a module by its name."""
    if location.endswith(".py") and not Path(location).is_file():
        raise UnavailableError(f"there is no file {location!r}: check the path")
    try:
        if location.endswith(".py"):
            return _load_file(Path(location).resolve())
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(location)
    except (Exception, SystemExit) as error:
        raise UnavailableError(
            f"{location!r} does not import ({type(error).__name__}: {error}): "
            "mend it until Python imports it"
        ) from error


def _load_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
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
    """Lines for repro.py that bind the user's function to `adapter`."""
    if location.endswith(".py"):
        path = Path(location).resolve()
        folder, namespace = path.parent, f"runpy.run_path({str(path)!r})"
        imports = "import runpy\nimport sys\n"
    else:
        folder, namespace = Path.cwd(), f"vars(importlib.import_module({location!r}))"
        imports = "import importlib\nimport sys\n"
    return f"{imports}\nsys.path.insert(0, {str(folder)!r})\nadapter = {namespace}[{name!r}]\n"
