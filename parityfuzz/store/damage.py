"""How a damaged entry is reported: by its file, the cause and the remedy."""

import re
from collections.abc import Mapping

from parityfuzz.cases.base import BadInputError

_RESTORE = "Restore it from version control, or delete the entry's folder"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid ")
_CONFLICT = b"\n======="  # between the two sides


def damaged(entry: object, cause: str, remedy: str = _RESTORE) -> BadInputError:
    return BadInputError(f"the entry {entry} is damaged: {cause}. {remedy}")


def check_checkout(entry: object, files: Mapping[str, bytes]) -> None:
    """Name what git left in place of a file. A parser would only report a syntax error."""
    for name, content in files.items():
        if _LFS_POINTER.match(content):
            raise damaged(entry, f"{name} is a Git LFS pointer", "Fetch it with `git lfs pull`")
        if name.endswith(".json") and _CONFLICT in content:
            raise damaged(entry, f"{name} holds a merge conflict", "Keep one side of it")
