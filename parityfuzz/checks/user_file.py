"""Opening a user's weights file, and naming what it is where it is not one."""

import contextlib
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from parityfuzz.cases.base import BadInputError

HEAD_BYTES = 64

# What a failed download or a wrong suffix leaves in a model's place, by its first bytes.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the data: run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the data: run `git annex get`",
    b"<!doctype html": "a web page, not the data: download it again",
    b"<html>": "a web page, not the data: download it again",
    b"<html ": "a web page, not the data: download it again",
}


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """`path` for reading. Whatever is wrong with it comes out as BadInputError under its name."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise BadInputError("it is not a regular file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise BadInputError(f"cannot read {str(path)!r}: {error.strerror or error}") from error
    except BadInputError as error:
        raise BadInputError(f"cannot use {str(path)!r}: {error}") from error


def refuse_impostor(head: bytes) -> None:
    """Raise where a file's first bytes show that it holds no model at all."""
    if not head:
        raise BadInputError("it is empty: copy or download it again")
    for start, cause in _IMPOSTORS.items():
        if head[:HEAD_BYTES].lower().startswith(start):
            raise BadInputError(f"it is {cause}")


def truncated(needed: int, size: int) -> BadInputError:
    return BadInputError(
        f"it is truncated, with {size:,} bytes where at least {needed:,} are declared: "
        "copy or download it again"
    )
