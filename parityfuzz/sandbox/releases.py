"""The releases of a target's package, as pip sees them."""

import functools
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from parityfuzz.cases.base import BadInputError
from parityfuzz.targets.catalog import Sources, TargetInfo

LATEST = "latest"


def parse_release(info: TargetInfo, release: str, python: str = sys.executable) -> tuple[str, str]:
    """The package and version that VERSION or PACKAGE==VERSION means for a target."""
    package, _, version = (part.strip() for part in release.rpartition("=="))
    if not package and (info.arguments or not info.packages):
        raise BadInputError(f"say which package of {info.name} to replace: PACKAGE=={version}")
    package = package or info.packages[0]
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package):
        raise BadInputError(f"{package!r} is not a package name")
    spellings = {canonicalize_name(name): name for name in info.packages}
    package = spellings.get(canonicalize_name(package), package)
    try:
        return package, str(Version(_latest(package, python) if version == LATEST else version))
    except InvalidVersion:
        raise BadInputError(
            f"{version!r} is not a version: write one such as 2.7.8, or {LATEST}"
        ) from None


def _latest(package: str, python: str) -> str:
    """As pip chooses: a pre-release only where there is no other."""
    return max(available(package, python), key=lambda v: (not Version(v).is_prerelease, Version(v)))


@functools.cache
def available(package: str, python: str = sys.executable) -> tuple[str, ...]:
    """Oldest first. A pre-release counts until a final release follows it."""
    command = ["--python", _configured(python), "index", "versions", "--pre", package]
    listed = re.search(r"Available versions: (.*)", pip(package, *command))
    if not listed:
        raise BadInputError(f"pip lists no release of {package}")
    versions = sorted(listed[1].split(", "), key=Version)
    final = [version for version in versions if not Version(version).is_prerelease]
    return (*final, *(v for v in versions if not final or Version(v) > Version(final[-1])))


def unpack_sources(sources: Sources, version: str, python: Path, site: Path) -> None:
    """Of that release, or else of the newest. Their folder gets the release's PKG-INFO too."""
    wanted = f"{sources.package}=={version}" if version else sources.package
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--no-deps", "--no-binary", sources.package, "--dest", folder]
        pip(f"the sources of {wanted}", "--python", str(python), "download", *flags, wanted)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            for member in archive:
                path = PurePosixPath(member.name.partition("/")[2])
                if path == PurePosixPath("PKG-INFO"):
                    path = PurePosixPath(sources.paths[0].partition("/")[0], path)
                elif not any(map(path.is_relative_to, sources.paths)):
                    continue
                archive.extract(member.replace(name=str(path)), site, filter="data")


def pip_config(python: str) -> Path:
    """The file in which the user's venv may name an index. pip reads only its own venv's."""
    return _config_beside(_configured(python))


def _configured(python: str) -> str:
    return python if _config_beside(python).exists() else sys.executable


def _config_beside(python: str) -> Path:
    return Path(python).parent.parent / "pip.conf"


def pip(wanted: str, *arguments: str) -> str:
    """Its output. `wanted` is what to name where it fails."""
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        errors = [line for line in lines if line.startswith("ERROR") and "for help" not in line]
        raise BadInputError(f"pip could not get {wanted}: {(errors or lines)[-1]}")
    return done.stdout
