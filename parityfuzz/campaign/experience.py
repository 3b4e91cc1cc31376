"""Which forms of ops a target has taken and refused, tonight and on earlier nights."""

import zlib
from dataclasses import dataclass, field
from typing import Self

import msgspec

from parityfuzz.store.cache import Cache

Form = tuple[str, str]  # an op, and a way in which a case uses it

_FILE = "forms"
_FADING, _FORGOTTEN = 0.7, 0.1  # with each run, so what was tried once is new again after a week


@dataclass
class Experience:
    passed: dict[Form, float] = field(default_factory=dict)  # cases
    blamed: dict[Form, float] = field(default_factory=dict)  # its share of refusals and failures

    def add(self, other: Self) -> None:
        for ours, theirs in (self.passed, other.passed), (self.blamed, other.blamed):
            for form, count in theirs.items():
                ours[form] = ours.get(form, 0.0) + count

    def faded(self) -> Self:
        passed, blamed = (
            {form: count * _FADING for form, count in counts.items() if count > _FORGOTTEN}
            for counts in (self.passed, self.blamed)
        )
        return type(self)(passed, blamed)

    def packed(self) -> bytes:
        """It travels with every batch, and a job opens it once."""
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(zlib.decompress(data), type=cls)


class KeptExperience:
    def __init__(self, cache: Cache, setup: dict[str, str], *, resume: bool) -> None:
        """Without `resume`, it neither reads nor replaces that of earlier runs."""
        self._cache, self._setup, self._resumes = cache, setup, resume
        self.so_far, self.of_earlier_runs = Experience(), b""
        kept = cache.read(_FILE, tuple[dict[str, str], Experience]) if resume else None
        if kept and kept[0] == setup:  # to another release of the target, every form is new
            self.so_far = kept[1].faded()
            self.of_earlier_runs = self.so_far.packed()

    def save(self) -> None:
        if self._resumes and self.so_far.passed:
            self._cache.write(_FILE, (self._setup, self.so_far))
