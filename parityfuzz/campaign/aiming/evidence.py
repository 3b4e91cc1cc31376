"""What a run has shown of each change. Only a case that was compared is evidence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal, Self

from parityfuzz.cases.change import Change
from parityfuzz.cases.trace import Lines, Loading

_DOUBTS_TOLD = 5

Status = Literal[
    "ran",
    "ran on import",
    "never ran",
    "never used",  # it is defined on import, and no case ran a line that names it
    "only raises",
    "not watched",  # native code, or Python that the target compiles from its text
    "not built",
    "deleted",
    "outside",  # of what the target runs
]


@dataclass(frozen=True)
class Reach:
    change: Change
    status: Status
    lines_run: list[int]
    cases: int  # a pack counts as one
    is_doubtful: bool
    one_way: list[int]  # the function's conditions that ran, but were seen only true or only false

    @property
    def lines_not_run(self) -> list[int]:
        is_known = self.status != "not watched"
        return [line for line in self.change.lines if is_known and line not in self.lines_run]


def is_compiled(change: Change, loading: Loading) -> bool:
    """Whether the target reads the function's text, as ONNX Script does, and may never call it."""
    return change.kind == "function" and change.line in loading.read.get(change.file, ())


def telling_lines(change: Change, loading: Loading) -> frozenset[int]:
    """A case that runs one of these has met the change."""
    if change.kind == "function" and not is_compiled(change, loading):
        return frozenset(change.statements)
    return change.users.union(change.statements)


@dataclass
class Evidence:
    changes: tuple[Change, ...] = ()
    loading: Loading = field(default_factory=Loading)
    declared: tuple[str, ...] = ()  # how the paths begin that the target names as its own code
    files: set[str] = field(default_factory=set)  # in which any case ran something
    ran: set[tuple[str, int]] = field(default_factory=set)
    ways: set[tuple[str, int, bool]] = field(default_factory=set)  # that each condition has gone
    cases: Counter[tuple[str, str]] = field(default_factory=Counter)  # by `Change.key`
    # Where lines cannot be watched: the ops and passes that a change names.
    named: dict[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of_witness(cls, changes: Sequence[Change], loading: Loading, lines: Lines) -> Self:
        """Of a confirmed failure, which may have come from a run that was not watched."""
        evidence = cls()
        evidence.note(changes, lines)
        evidence.cases.update(
            change.key
            for change in changes
            if not telling_lines(change, loading).isdisjoint(lines.get(change.file, ()))
        )
        return evidence

    def note(self, changes: Iterable[Change], lines: Lines) -> None:
        """Of a case that was compared, or of a pack of such."""
        self.files.update(lines)
        self.ran.update((file, line) for file in lines for line in lines[file])
        for change in changes:
            ran = lines.get(change.file, frozenset())
            self.ways.update(
                (change.file, min(branch.condition), not ran.isdisjoint(branch.block))
                for branch in change.branches
                if not ran.isdisjoint(branch.condition)
            )

    def add(self, other: Self) -> None:
        self.files |= other.files
        self.ran |= other.ran
        self.ways |= other.ways
        self.cases.update(other.cases)
        self.named |= other.named

    def reaches(self) -> list[Reach]:
        """Those in doubt come first, and those outside the target last."""
        folders = {PurePosixPath(file).parent for file in self.files}
        # A checkout has tests and tools that no release holds, in folders where nothing runs.
        listed = (
            self._reach(change, folders)
            for change in self.changes
            if not change.is_in_new_file
            or PurePosixPath(change.file).parent in folders
            or self._is_imported(change)
        )
        return sorted(listed, key=lambda one: (not one.is_doubtful, one.status == "outside"))

    def doubts(self) -> Iterator[str]:
        doubted = [reach for reach in self.reaches() if reach.is_doubtful]
        for reach in doubted[:_DOUBTS_TOLD]:
            change = reach.change
            if reach.status == "not built":
                yield f"{change.file} has changed, but every binary is the baseline's: build it"
                continue
            what = {
                "never used": "no compared case used the changed",
                "not watched": "no compared case had an op of the changed",
            }.get(reach.status, "no compared case ran a changed line of")
            where = f"{change.function} ({change.file}:{min(change.lines, default=0)})"
            yield f"{what} {where if change.function else change.file}"
        if more := doubted[_DOUBTS_TOLD:]:
            yield f"no compared case met {len(more):,} more of the changes"

    def _is_imported(self, change: Change) -> bool:
        return change.file in self.loading.ran or change.file in self.files

    def _reach(self, change: Change, folders: set[PurePosixPath]) -> Reach:
        loaded = self.loading.ran.get(change.file, ())
        run = {
            statement
            for line, statement in change.statements.items()
            if line in loaded or (change.file, line) in self.ran
        }
        cases = self.cases[change.key]
        is_near_what_runs = PurePosixPath(change.file).parent in folders
        is_its_own = is_near_what_runs or change.file.startswith(self.declared)
        status: Status
        if change.kind == "native":
            status = "not built" if change.is_unbuilt else "not watched"
        elif change.kind == "deleted":
            status = "deleted"
        elif not cases and not (self._is_imported(change) and is_its_own):
            status = "outside"
        elif is_compiled(change, self.loading) and not run:
            status = "not watched"
        elif cases:
            status = "ran"
        elif run:
            status = (
                "never used" if change.kind == "definition" and change.users else "ran on import"
            )
        else:
            status = "only raises" if change.raising.issuperset(change.lines) else "never ran"
        has_a_sign = change.kind != "native" or bool(self.named.get(change.key))
        is_unmet = status == "not watched" and has_a_sign and not cases
        is_doubtful = status in ("never ran", "never used", "not built") or is_unmet
        ways = Counter(line for file, line, _ in self.ways if file == change.file)
        conditions = sorted(min(branch.condition) for branch in change.branches)
        one_way = [line for line in conditions if ways[line] == 1]
        return Reach(change, status, sorted(run), cases, is_doubtful, one_way)
