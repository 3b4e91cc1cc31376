"""How the code under test differs from its baseline. `sandbox/baseline/diff.py` finds out."""

from typing import Literal

from parityfuzz.cases.base import Record
from parityfuzz.cases.plan import Edges

MODULE = "<module>"  # stands for a file's statements that define no name of their own


class Branch(Record, frozen=True):
    """The lines of an `if`."""

    condition: frozenset[int]
    block: frozenset[int]


class Change(Record, frozen=True, kw_only=True):
    """One changed function, or one name outside any function, or one file that is not Python.

    Lines are those of the new text. A statement is known by its first line.
    """

    file: str  # from the folder that Python imports it from
    function: str = ""  # with its class; an inner function counts as the one around it
    kind: Literal["function", "definition", "deleted", "native"]
    is_in_new_file: bool = False
    is_unbuilt: bool = False  # a native source, beside binaries that are still the baseline's
    line: int = 0  # where it begins
    statements: dict[int, int] = {}  # for each line of a changed statement, that statement
    raising: frozenset[int] = frozenset()  # those statements that only lead to an error
    body: frozenset[int] = frozenset()  # all lines of the function
    branches: tuple[Branch, ...] = ()  # all of the function, but for those that lead to an error
    users: frozenset[int] = frozenset()  # the lines of other functions of the file that name it
    near: frozenset[int] = frozenset()  # all lines of those functions, and of its class
    clues: dict[str, float] = {}  # names in and around it, with how much each says of it
    edges: Edges = Edges()  # the numbers and words in its changed lines, old and new

    @property
    def key(self) -> tuple[str, str]:
        return self.file, self.function

    @property
    def lines(self) -> list[int]:
        return sorted(set(self.statements.values()))

    @property
    def watched(self) -> frozenset[int]:
        return self.body.union(self.statements, self.near)
