"""Which interpreter runs a target, and what it finds on its import path."""

import importlib.util
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.sandbox.environments import Environment
from parityfuzz.sandbox.interpreters import interpreter
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.user_code import CHECKOUT_VARIABLE
from parityfuzz.worker import boot


@dataclass
class Launch:
    """How a target's server starts."""

    info: TargetInfo
    python: str
    variables: dict[str, str]
    notes: dict[str, str] = field(default_factory=dict)  # for `Ready.environment`

    @property
    def has_a_starter(self) -> bool:
        """Only with the packages that are installed beside us, and where torch survives a fork."""
        is_installed = self.python == sys.executable and self.variables == self.info.environment
        return bool(self.info.starts_from) and is_installed and sys.platform == "linux"

    def put_first(self, variable: str, folder: Path) -> None:
        rest = self.variables.get(variable) or os.environ.get(variable)
        self.variables[variable] = os.pathsep.join(filter(None, [str(folder), rest]))


def launch_of(info: TargetInfo, settings: Settings) -> Launch:
    python = interpreter(settings.python).program if settings.python else sys.executable
    launch = Launch(info, python, dict(info.environment))
    if settings.python:
        launch.put_first("PATH", Path(python).parent)  # for the programs of its packages
        launch.variables[boot.LENT_VARIABLE] = os.pathsep.join(_plug_in_locations(info))
    if (environment := environment_of(info, settings)) and environment.folder.exists():
        _enter(launch, environment, has_checkout=bool(settings.path))
    elif settings.release:
        raise BadInputError(f"the environment for {settings.release} has gone: run this again")
    if settings.path:
        folder = checkout(settings.path)
        launch.variables[CHECKOUT_VARIABLE] = str(folder)
        launch.put_first("PYTHONPATH", folder)
    return launch


def environment_of(info: TargetInfo, settings: Settings) -> Environment | None:
    """The cached one that the target needs, built or not. What is installed comes before it."""
    if settings.release or (not settings.python and (info.missing_packages() or info.sources)):
        base = interpreter(settings.python or Path(sys.executable))
        return Environment(base, info, settings.release)
    return None


def checkout(given: Path) -> Path:
    folder = given.expanduser().resolve()
    if not folder.is_dir():
        raise BadInputError(f"--path {given} is not a folder: name the one that holds the package")
    if os.pathsep in str(folder):
        raise BadInputError(f"Python cannot import from {folder}: take {os.pathsep!r} out of it")
    return folder


def _enter(launch: Launch, environment: Environment, has_checkout: bool) -> None:
    launch.python = str(environment.python)
    launch.put_first("PATH", environment.python.parent)
    launch.put_first("PYTHONPATH", environment.site)  # or the user's own would hide it
    if not environment.release:
        return
    packages = tuple(dict.fromkeys([*launch.info.packages, environment.package]))
    launch.info = replace(launch.info, packages=packages)
    launch.notes["release"] = environment.release
    if unmet := environment.unmet():
        launch.notes["without"] = " ".join(unmet)
    # A namespace package, such as executorch, would otherwise mix with the installed release.
    own = environment.site / environment.package.replace("-", "_")
    if own.is_dir() and not has_checkout:
        launch.variables[boot.ALONE_VARIABLE] = str(own)


def _plug_in_locations(info: TargetInfo) -> list[str]:
    """Where the packages with its Target and its family lie, for a Python that lacks them."""
    modules = [name.rpartition(":")[0] for name in (info.factory, info.family)]
    names = {name.partition(".")[0] for name in modules if not name.endswith(".py")}
    specs = map(importlib.util.find_spec, filter(str.isidentifier, names - {"parityfuzz"}))
    places = (spec.submodule_search_locations or [str(spec.origin)] for spec in specs if spec)
    return [next(iter(place)) for place in places]
