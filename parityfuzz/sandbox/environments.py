"""A cached venv for a target. It lies over an interpreter, and holds only what that one lacks."""

import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox import releases
from parityfuzz.sandbox.interpreters import Interpreter, dotted
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.user_cache import user_cache

# Another build of it is gigabytes, so the installed one stays for as long as the target starts.
_HELD = "torch"


class Environment:
    def __init__(self, base: Interpreter, info: TargetInfo, release: str | None = None) -> None:
        self._base, self._never_installed, self._sources = base, info.never_installed, info.sources
        self.package, version = (
            releases.parse_release(info, release, base.program) if release else ("", "")
        )
        self.release = f"{self.package}=={version}" if release else ""
        self._wanted = [r for r in _requirements_of(info) if not _same(r.name, self.package)]
        for need in self._wanted if release else ():
            need.specifier = SpecifierSet()  # our floors suit today's release, and it knows its own
        held = base.distribution(_HELD)
        self._held = f"{_HELD}=={held.version}" if held and self.package != _HELD else ""
        # Targets with the same needs share one, and a change of what lies below starts a new one.
        key = (base.program, base.version, self._held, sorted(r.name for r in self._wanted))
        name = f"{self.package}-{version}" if release else self._wanted[0].name
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:10]
        self.folder = user_cache() / "environments" / f"{name}-{digest}"
        self.python = self.folder / "bin" / "python"
        self.site = self.folder / "lib" / f"python{dotted(base.version[:2])}" / "site-packages"
        self._finished = self.folder / "finished"

    @property
    def is_built(self) -> bool:
        return self._finished.exists()

    def build(self, require_start: Callable[[], object]) -> None:
        """`require_start` raises BadInputError unless the target starts here."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_name(f"{self.folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.is_built:
                return
            what = self.release or " ".join(r.name for r in self._wanted)
            print(f"installing {what} into {self.folder}", file=sys.stderr)
            try:
                self._create()
                self._fill(require_start)
                if self._sources:
                    version = self.version_of(self._sources.package)
                    releases.unpack_sources(self._sources, version, self.python, self.site)
            except BaseException:
                shutil.rmtree(self.folder, ignore_errors=True)
                raise
            self._finished.touch()

    def version_of(self, package: str) -> str:
        found = self._base.distribution(package, self.site)
        return found.version if found else ""

    def unmet(self) -> list[str]:
        """What the release asks for, and does not have here."""
        return [_without_marker(need) for need in self._needs_of_release() if not self._meets(need)]

    def _create(self) -> None:
        command = [self._base.program, "-m", "venv", "--clear", "--without-pip", str(self.folder)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder.parent)
        if done.returncode:
            raise BadInputError(f"{self._base.program} cannot make a venv: {done.stderr.strip()}")
        lines = [f"import site; site.addsitedir({site!a})\n" for site in self._base.sites]
        (self.site / "~below.pth").write_text("".join(lines))  # "~" is read last
        if (config := releases.pip_config(self._base.program)).exists():
            (self.folder / config.name).symlink_to(config)  # no copy, since it may hold a password

    def _fill(self, require_start: Callable[[], object]) -> None:
        if self.release and not self._base_has_release():
            self._install([self.release], "--no-deps", "--ignore-installed")
        needs = [*self._needs_of_release(), *self._wanted]
        # The release is named only as a constraint, or pip would insist on its torch.
        constraints = self.folder / "constraints.txt"
        constraints.write_text(f"{self._held}\n{self.release}\n")
        around_held = [
            _without_marker(r) for r in needs if not (self._held and _same(r.name, _HELD))
        ]
        with contextlib.suppress(BadInputError):
            if around_held:
                self._install(around_held, "--constraint", str(constraints))
        if all(map(self._meets, needs)):
            return
        try:
            require_start()
        except BadInputError as refusal:
            try:
                self._install([*filter(None, [self.release]), *map(_without_marker, self._wanted)])
            except BadInputError as error:
                raise BadInputError(f"{error}\nand without that, {refusal}") from error

    def _install(self, requirements: Sequence[str], *flags: str) -> None:
        command = ["--python", str(self.python), "install", "--no-compile", *flags, *requirements]
        releases.pip(" ".join(requirements), *command)
        if unwanted := self._never_installed:  # pip cannot skip a single dependency
            removal = ["--python", str(self.python), "uninstall", "--yes", *unwanted]
            releases.pip(f"rid of {' '.join(unwanted)}", *removal)

    def _base_has_release(self) -> bool:
        """As it was published: a checkout may carry the same number."""
        found = self._base.distribution(self.package)
        is_published = (
            found and found.read_text("INSTALLER") and not found.read_text("direct_url.json")
        )
        return bool(is_published and self._meets(Requirement(self.release)))

    def _needs_of_release(self) -> list[Requirement]:
        found = self._base.distribution(self.package, self.site) if self.release else None
        python = {
            "python_version": dotted(self._base.version[:2]),
            "python_full_version": dotted(self._base.version),
        }
        needs = _applying((found and found.requires) or (), python | {"extra": ""})
        return [r for r in needs if not any(_same(r.name, name) for name in self._never_installed)]

    def _meets(self, need: Requirement) -> bool:
        version = self.version_of(need.name)
        return bool(version) and need.specifier.contains(version, prereleases=True)


def _requirements_of(info: TargetInfo) -> list[Requirement]:
    """Its packages, and the rest of its extra, in the ranges that the extra gives."""
    declared = (metadata.requires("parityfuzz") or ()) if info.extra else ()
    of_extra = _applying((line for line in declared if "extra ==" in line), {"extra": info.extra})
    ranges = {need.name: need for need in of_extra}
    names = (*info.packages, *(info.sources.needs if info.sources else ()))
    return list(({name: Requirement(name) for name in names} | ranges).values())


def _applying(requirements: Iterable[str], facts: dict[str, str]) -> list[Requirement]:
    parsed = map(Requirement, requirements)
    return [need for need in parsed if not need.marker or need.marker.evaluate(facts)]


def _without_marker(need: Requirement) -> str:
    return str(need).partition(";")[0].strip()


def _same(name: str, other: str) -> bool:
    return canonicalize_name(name) == canonicalize_name(other)
