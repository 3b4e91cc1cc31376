"""What --baseline names: the installed package, a release of it, or another target."""

import re

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo

INSTALLED = "installed"
_RELEASE = re.compile(r"([\w.-]+==)?(v?\d[\w.!+-]*|latest)")


def choose_baseline(info: TargetInfo, settings: Settings) -> tuple[TargetInfo, Settings]:
    """The target that `info` is held against, and the settings that it runs under."""
    what = (settings.baseline or "").strip()
    own = replace(settings, baseline=None, guided=False)
    if what == INSTALLED:
        target: str | TargetInfo = info
        theirs = replace(own, path=None, python=None, release=None)
    elif _RELEASE.fullmatch(what):
        target, theirs = info, replace(own, path=None, release=what)
    else:  # in the same environment: it may be the same pipeline without one tool
        target, theirs = what, replace(own, release=None)
    try:
        other = require_installed(target, theirs)
    except BadInputError as error:
        raise BadInputError(
            f"--baseline takes {INSTALLED!r}, a release or a target, and {what!r} does not work: "
            f"{error}"
        ) from error
    if other.family != info.family:
        raise BadInputError(
            f"--baseline {what} takes {other.family} cases, and {info.name} {info.family} cases"
        )
    if other.name == info.name and theirs == own:
        raise BadInputError(
            f"--baseline {what} is the very thing under test, so nothing could be found: "
            "name the change with --path, --python or --release"
        )
    return other, theirs


def require_other_code(own: dict[str, str], baseline: dict[str, str]) -> None:
    """Of the two targets' environments. After `pip install --editable`, both run one checkout."""
    for name, commit in baseline.items():
        if name.endswith(" checkout") and commit == own.get("checkout"):
            raise BadInputError(
                f"the installed {name} is the one under test, so nothing could be found: "
                "give --baseline a release, or install the base branch in its place"
            )
