"""From the names that a user gives to targets that are installed."""

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox import releases
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo, all_targets, find_target


class NotInstalledError(BadInputError):
    """A known target lacks a package."""


def require_installed(target: str | TargetInfo, settings: Settings) -> TargetInfo:
    info = find_target(target) if isinstance(target, str) else target
    if settings.path and not settings.path.is_dir():
        raise BadInputError(f"--path {settings.path} is not a folder: name a checkout's folder")
    if settings.python:
        raise BadInputError("--python is not supported yet")
    replaced = releases.parse_release(info, settings.release)[0] if settings.release else None
    if missing := [package for package in info.missing_packages() if package != replaced]:
        raise NotInstalledError(
            f"the target {info.name} needs {', '.join(missing)}, which is not installed: "
            + info.remedy()
        )
    return info


def select_targets(settings: Settings) -> list[TargetInfo]:
    if not settings.targets:
        return [info for info in all_targets() if info.default and not info.missing_packages()]
    infos = [require_installed(target, settings) for target in settings.targets]
    return list({info.name: info for info in infos}.values())
