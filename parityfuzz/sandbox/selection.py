"""From the names that a user gives to targets that are installed."""

import contextlib

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox import launching
from parityfuzz.sandbox.fork_server import Sandbox
from parityfuzz.sandbox.interpreters import interpreter
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo, all_targets, find_target
from parityfuzz.worker.server import Ready


class NotInstalledError(BadInputError):
    """A known target lacks a package."""


def require_installed(target: str | TargetInfo, settings: Settings) -> TargetInfo:
    """A release is installed if it is not in the cache. Nothing else is."""
    info = find_target(target) if isinstance(target, str) else target
    if settings.path:
        launching.checkout(settings.path)
    if settings.python:
        interpreter(settings.python)
    if settings.release:
        install(info, settings)
    # With --path, only the target's own process can tell what it finds.
    elif not settings.path and not is_installed(info, settings):
        missing = ", ".join(info.missing_packages())
        raise NotInstalledError(
            f"the target {info.name} needs {missing}, which is not installed: {info.remedy()}"
        )
    return info


def is_installed(info: TargetInfo, settings: Settings) -> bool:
    """A target that lacks only its `sources` says itself what it cannot do without them."""
    environment = launching.environment_of(info, settings)
    has_packages = not settings.release and not info.missing_packages()
    return environment is None or environment.is_built or has_packages


def install(info: TargetInfo, settings: Settings) -> None:
    """Build the target's cached environment, where it needs one."""
    if (environment := launching.environment_of(info, settings)) and not environment.is_built:
        environment.build(lambda: start_once(info, settings))


def start_once(info: TargetInfo, settings: Settings) -> Ready:
    with contextlib.closing(Sandbox(info, settings)) as sandbox:
        return sandbox.ready()


def select_targets(settings: Settings) -> list[TargetInfo]:
    defaults = (info for info in all_targets() if info.default and is_installed(info, settings))
    infos = [require_installed(target, settings) for target in settings.targets or defaults]
    return list({info.name: info for info in infos}.values())
