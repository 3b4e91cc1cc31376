"""Whose bug a failure is."""

from typing import Literal

from parityfuzz.cases.base import Record

Owner = Literal["exporter", "optimizer", "runtime", ""]  # empty where the target cannot tell


class Blame(Record, frozen=True):
    owner: Owner = ""
    project: str = ""  # where to report it, such as "onnxscript"
    guilty_pass: str = ""  # the one whose removal cures it, by the target's own name for it
