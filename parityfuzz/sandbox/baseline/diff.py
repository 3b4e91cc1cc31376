"""How the packages in the folder of --path differ from those that the baseline imports."""

import filecmp
import json
import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from parityfuzz.cases.change import Change
from parityfuzz.cases.trace import Lines
from parityfuzz.sandbox import launching
from parityfuzz.sandbox.baseline import repository
from parityfuzz.sandbox.baseline.python_changes import (
    CHANGED_LINE,
    TITLE,
    identifiers,
    python_changes,
    with_old_text,
)
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo

_NEVER_RUN = (".pyc", ".pyi", ".md", ".rst", ".txt")
_BINARIES = (".so", ".dylib")
_FIND = """
import importlib.util, json, sys
sys.path[:] = filter(None, sys.path)
names = {*sys.argv[1:]} - sys.stdlib_module_names - {"__main__"}
specs = map(importlib.util.find_spec, sorted(names))
print(json.dumps([[*(s.submodule_search_locations or [s.origin])][0] for s in specs if s]))
"""


class Diff:
    def __init__(self, folder: Path, baseline: TargetInfo, theirs: Settings) -> None:
        """`theirs` are the settings that the baseline runs under."""
        self._folder = launching.checkout(folder)
        files = dict(self._files(launching.launch_of(baseline, theirs)))
        self._old_files = {file: old for file, old in files.items() if self._differs(file, old)}
        changes = [change for file in self._old_files for change in self._changes_in(file)]
        if binaries := [file for file in files if file.endswith(_BINARIES)]:
            is_built = any(not files[x].is_file() or x in self._old_files for x in binaries)
            changes += self._native_sources(is_built=is_built)
        self.changes = tuple(changes)
        self.watched: Lines = {}
        for change in changes:
            self.watched[change.file] = change.watched.union(self.watched.get(change.file, ()))

    def write_undone(self, folder: Path, undone: Collection[Change]) -> bool:
        """Fill `folder` with links to the checkout, but give these changes their old text.

        They are one change, or all of one file. False where that cannot be done.
        """
        first = next(iter(undone))
        if first.kind == "native":
            return False
        old, new = self._sources(first.file)
        is_whole_file = len(undone) == sum(one.file == first.file for one in self.changes)
        text = None if is_whole_file else with_old_text(old, new, first.function)
        if text is None and not is_whole_file:
            return False
        source = self._folder
        for part in Path(first.file).parts:
            folder.mkdir(exist_ok=True)
            for sibling in source.iterdir():
                if sibling.name not in (part, "__pycache__"):
                    (folder / sibling.name).symlink_to(sibling)
            source, folder = source / part, folder / part
        folder.write_bytes(old if text is None else text.encode())
        return True

    def _files(self, baseline: launching.Launch) -> Iterator[tuple[str, Path]]:
        """Each with the path of its old form. A file that only the baseline has is a build's."""
        names = {path.name.removesuffix(".py") for path in self._folder.iterdir()}
        command = [baseline.python, "-c", _FIND, *sorted(filter(str.isidentifier, names))]
        found = subprocess.run(
            command, env=os.environ | baseline.variables, capture_output=True, check=True
        )
        for package in map(Path, filter(None, json.loads(found.stdout.splitlines()[-1]))):
            for path in _files_in(self._folder / package.name):
                file = path.relative_to(self._folder).as_posix()
                yield file, package.parent / file

    def _differs(self, file: str, old: Path) -> bool:
        return not filecmp.cmp(self._folder / file, old) if old.is_file() else file.endswith(".py")

    def _sources(self, file: str) -> tuple[bytes, bytes]:
        old = self._old_files[file]
        return old.read_bytes() if old.is_file() else b"", (self._folder / file).read_bytes()

    def _changes_in(self, file: str) -> list[Change]:
        if file.endswith(".py"):
            try:
                return python_changes(file, *self._sources(file))
            except (SyntaxError, ValueError):  # it may be for a newer Python than ours
                pass
        return [Change(file=file, kind="native", clues={Path(file).stem: TITLE})]

    def _native_sources(self, *, is_built: bool) -> Iterator[Change]:
        """Two binaries say nothing of what changed, but the checkout's history may."""
        for file, lines in repository.changed_native_sources(self._folder).items():
            clues = dict.fromkeys(identifiers(lines), CHANGED_LINE) | {Path(file).stem: TITLE}
            # One that the package ships, such as a header, is compiled when it is used.
            if not any(f"/{file}".endswith(f"/{shipped}") for shipped in self._old_files):
                yield Change(file=file, kind="native", clues=clues, is_unbuilt=not is_built)


def _files_in(package: Path) -> Iterator[Path]:
    if package.is_file():
        yield package
    for root, folders, files in os.walk(package, followlinks=True):
        folders[:] = sorted(name for name in folders if name.isidentifier())
        paths = (Path(root, name) for name in sorted(files) if not name.endswith(_NEVER_RUN))
        yield from filter(Path.is_file, paths)
