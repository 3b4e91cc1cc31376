"""The folder of entries. Every change is atomic, and safe beside another run."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.store.duplicates import index_of_cause
from parityfuzz.store.entry import ENTRY_FILE, Entry, make_id, read_entry, slug, to_json
from parityfuzz.targets.adapter_paths import anchored

Status = Literal["new", "known", "flaky", "fixed", "regressed"]


class Finding(Record, frozen=True):
    """An entry, where it lies, and what this run made of it."""

    entry: Entry
    path: Path
    status: Status
    note: str = ""

    @property
    def fails_the_run(self) -> bool:
        return self.status in ("new", "regressed") and not self.entry.muted


def stored(entry: Entry, path: Path) -> Finding:
    """An entry as an earlier run left it."""
    return Finding(entry, path, "known" if entry.state == "open" else entry.state)


def find_entries(path: Path) -> list[Path]:
    """The entry folders at or under `path`, which may also be a file of an entry."""
    if path.is_file() and (path.parent / ENTRY_FILE).exists():
        return [path.parent]
    found = []
    for root, folders, files in os.walk(path):
        # A folder with a reproducer and no JSON is a damaged entry, and must not pass unseen.
        if ENTRY_FILE in files or "repro.py" in files:
            found.append(Path(root))
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith("."))
    return found


def target_slug(target: str) -> str:
    if target.count(":") < 2:
        return slug(target)
    prefix, _, rest = target.partition(":")
    location, _, function = rest.rpartition(":")
    return slug(f"{prefix}-{Path(location).name.removesuffix('.py')}-{function}")


def _belongs_to(entry: Entry, target: str) -> bool:
    return entry.target == target or anchored(target, ".") in (
        anchored(entry.target, "."),
        anchored(entry.target, entry.origin.directory),
    )


class Corpus:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise BadInputError(f"the corpus {root} is a file: name a folder")
        self.root = root
        self.state = root / ".state"  # what runs keep for later runs; never in version control
        self._read: dict[Path, Entry] = {}

    def findings(self, target: str | None = None) -> list[Finding]:
        """The entries of one target, or of all."""
        folder = self.root if target is None else self.root / target_slug(target)
        found = []
        for path in find_entries(folder):
            try:
                entry = self._read[path] = self._read.get(path) or read_entry(path)
            except BadInputError:
                if path.exists():
                    raise
                continue  # another run has just replaced it by its reduced form
            if target is None or _belongs_to(entry, target):
                found.append(stored(entry, path))
        return found

    def record(self, entry: Entry, replacing: Path | None = None) -> Finding:
        """Store `entry`, unless a stored one has its cause. `replacing` is its unreduced form."""
        with self._locked():
            others = [f for f in self.findings(entry.target) if f.path != replacing]
            index = index_of_cause([finding.entry for finding in others], entry)
            finding = self._add(entry) if index is None else others[index]
        if replacing and replacing != finding.path:
            self.discard(replacing)
        return finding

    def discard(self, path: Path) -> None:
        """Remove an unreduced entry whose cause is stored elsewhere."""
        with self._locked(), self._staging() as staging, contextlib.suppress(FileNotFoundError):
            path.rename(staging / "discarded")

    def path_of(self, entry: Entry) -> Path:
        return self.root / target_slug(entry.target) / entry.id

    def state_folder(self, name: str) -> Path:
        (self.state / name).mkdir(parents=True, exist_ok=True)
        if not (self.state / ".gitignore").exists():
            write_atomically(self.state / ".gitignore", b"*\n")
        return self.state / name

    def _add(self, entry: Entry) -> Finding:
        while self.path_of(entry).exists():  # a fixed entry with this cause keeps its own case
            entry = replace(entry, id=make_id(entry.ops, entry.id))
        path = self.path_of(entry)
        with self._staging() as staging:
            (staging / "new").mkdir()
            for name, content in {**entry.files, ENTRY_FILE: to_json(entry)}.items():
                _write(staging / "new" / name, content)
            path.parent.mkdir(exist_ok=True)
            (staging / "new").rename(path)
        return Finding(entry, path, "flaky" if entry.state == "flaky" else "new")

    @contextlib.contextmanager
    def _staging(self) -> Iterator[Path]:
        """An empty folder on the corpus's own file system. Hold the lock."""
        shutil.rmtree(self.state / "staging", ignore_errors=True)  # a killed run's
        try:
            yield self.state_folder("staging")
        finally:
            shutil.rmtree(self.state / "staging", ignore_errors=True)

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        return _lock(self.root)


def amend(path: Path, **changes: Any) -> Entry:
    """Change fields of the entry in the folder `path`."""
    with _lock(path):
        entry = replace(read_entry(path), **changes)
        write_atomically(path / ENTRY_FILE, to_json(entry))
    return entry


def write_atomically(path: Path, content: bytes) -> None:
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _write(staged, content)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
