"""Another release of a target's package, installed beside the usual one and cached."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import InvalidVersion, Version

from parityfuzz.cases.base import BadInputError
from parityfuzz.targets.catalog import TargetInfo


def parse_release(info: TargetInfo, release: str) -> tuple[str, str]:
    """The package and version that VERSION or PACKAGE==VERSION means for a target."""
    package, _, version = release.rpartition("==")
    if not package and (info.arguments or not info.packages):
        raise BadInputError(f"say which package of {info.name} to replace: PACKAGE=={version}")
    package = package or info.packages[0]
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package):
        raise BadInputError(f"{package!r} is not a package name")
    try:
        return package, str(Version(version))
    except InvalidVersion:
        raise BadInputError(f"{version!r} is not a version: write one such as 2.7.8") from None


def install(package: str, version: str) -> Path:
    """A folder to put first on the path. It holds the package alone, without its dependencies."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "parityfuzz")
    folder = cache / "overlays" / str(sys.implementation.cache_tag) / f"{package}-{version}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
            staged = Path(staging, "overlay")
            _pip("install", "--no-deps", "--target", str(staged), f"{package}=={version}")
            try:
                staged.rename(folder)
            except OSError:
                if not folder.is_dir():  # else another job was first
                    raise
    return folder


def available(package: str) -> list[str]:
    """The releases that pip can see, oldest first."""
    listed = re.search(r"Available versions: (.*)", _pip("index", "versions", package))
    return sorted(listed[1].split(", "), key=Version) if listed else []


def _pip(*arguments: str) -> str:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise BadInputError(f"pip could not get {arguments[-1]}: {last_line}")
    return done.stdout
