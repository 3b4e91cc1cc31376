"""What a check says of one file."""

from typing import Any

from parityfuzz.cases.base import Record


class FileReport(Record, frozen=True):
    """`text` is for the terminal, and `data` for --json. The exit status is 0 where `ok`."""

    ok: bool
    text: str
    data: dict[str, Any]
