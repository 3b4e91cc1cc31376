"""From the names that a user gives to targets that are installed."""

import contextlib

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox import launching, releases
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo, all_targets, find_target


class NotInstalledError(BadInputError):
    """A known target lacks a package."""


def require_installed(target: str | TargetInfo, settings: Settings) -> TargetInfo:
    info = find_target(target) if isinstance(target, str) else target
    if settings.path:
        launching.checkout(settings.path)
    if settings.python:
        launching.interpreter(settings.python)
    if settings.path or settings.python:
        return info  # only the target's own process can tell what it finds there
    replaced = releases.parse_release(info, settings.release)[0] if settings.release else None
    if missing := [package for package in info.missing_packages() if package != replaced]:
        raise NotInstalledError(
            f"the target {info.name} needs {', '.join(missing)}, which is not installed: "
            + info.remedy()
        )
    return info


def select_targets(settings: Settings) -> list[TargetInfo]:
    if not settings.targets:
        infos = []
        for info in all_targets():
            with contextlib.suppress(NotInstalledError):
                infos += [require_installed(info, settings)] if info.default else []
        return infos
    infos = [require_installed(target, settings) for target in settings.targets]
    return list({info.name: info for info in infos}.values())
