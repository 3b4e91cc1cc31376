"""Names what a change mended: the few ops of a case that the baseline alone gets wrong."""

import itertools
import time
from typing import TYPE_CHECKING, Any, Protocol

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Failure, Mended

if TYPE_CHECKING:
    from parityfuzz.families.base import Family

# Findings matter more, so this gets a small share of a run.
_FIRST_SECONDS, _TIME_SHARE = 10.0, 0.15
_CANDIDATES = 50  # of each step


class Trial(Protocol):
    def __call__(self, case: Case, *, fresh: bool) -> Failure | None: ...


class Mending:
    def __init__(self, family: "Family[Any]", is_mended: Trial) -> None:
        self._family, self._is_mended = family, is_mended
        self._named: list[Mended] = []
        self._began, self._spent = time.monotonic(), 0.0

    def of(self, case: Case, failure: Failure) -> Mended | None:
        """None where fresh processes do not show it. It has no ops where time was short."""
        ops = set(self._family.ops(case))
        for mended in self._named:
            if mended == Mended(mended.ops, failure.kind, failure.symptom) and ops >= {*mended.ops}:
                return mended
        now = time.monotonic()
        if self._spent > _FIRST_SECONDS + (now - self._began) * _TIME_SHARE:
            return Mended((), failure.kind, failure.symptom)
        try:
            return self._name(case)
        finally:
            self._spent += time.monotonic() - now

    def _name(self, case: Case) -> Mended | None:
        while smaller := self._with_fewer_ops(case):
            case = smaller
        if failure := self._is_mended(case, fresh=True):
            ops = tuple(sorted(set(self._family.ops(case))))
            self._named.append(Mended(ops, failure.kind, failure.symptom))
            return self._named[-1]
        return None

    def _with_fewer_ops(self, case: Case) -> Case | None:
        size = len(self._family.ops(case))
        candidates = itertools.islice(self._family.shrinks(case), _CANDIDATES if size > 1 else 0)
        smaller = (one for one in candidates if 0 < len(self._family.ops(one)) < size)
        return next((one for one in smaller if self._is_mended(one, fresh=False)), None)
