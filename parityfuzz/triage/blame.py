"""Which pass, and which project, is to blame for a failure.

The target runs the case with some of its passes off. A pass is guilty only where the case is then
seen to pass: a refusal or another failure says nothing.
"""

import bisect
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case, Option
from parityfuzz.cases.verdict import Failure, Verdict
from parityfuzz.store.witness import Blame, Owner
from parityfuzz.targets.passes import AS_EXPORTED, WITHOUT
from parityfuzz.worker.server import Ready

_MOST_GUILTY = 3  # one fusion may be registered at several levels, each of which would do it
CAPTURE_STAGES = ("export", "trace")


def blame(case: Case, failure: Failure, target: Ready, run: Callable[[Case], Verdict]) -> Blame:
    """Empty where the target cannot tell."""
    if not any(target.projects):
        return Blame()
    if failure.stage in CAPTURE_STAGES:
        return Blame("exporter", "torch")
    return _Search(case, failure, target, run).result()


class _Search:
    def __init__(
        self, case: Case, failure: Failure, target: Ready, run: Callable[[Case], Verdict]
    ) -> None:
        self._case, self._failure, self._target, self._run = case, failure, target, run
        self._optional = [name for name, one in target.passes.items() if one.is_optional]

    def result(self) -> Blame:
        if not self._fails(self._without(())):
            return Blame()
        bare = self._without(self._optional)
        if self._fails(bare):
            return self._without_an_optimizer()
        guilty: list[str] = []
        while len(guilty) < _MOST_GUILTY and self._fails(self._without(guilty)):
            guilty.append(self._first_to_break_it(guilty))
        if not self._without(guilty).passed:
            return Blame("optimizer") if bare.passed else Blame()
        first = self._target.passes[guilty[0]]
        owner: Owner = "runtime" if first.owner == "runtime" else "optimizer"
        return Blame(owner, first.project, ", ".join(guilty))

    def _first_to_break_it(self, off: Sequence[str]) -> str:
        """Passes are switched on in their order. Those before the guilty one only prepare it."""
        left = [name for name in self._optional if name not in off]
        # An error or a crash does not tell which passes fired.
        order = [name for name in self._without(off).passes if name in left] or left

        def fails_up_to(last: int) -> bool:
            return self._fails(self._without(set(self._optional).difference(order[: last + 1])))

        return order[bisect.bisect_left(range(len(order) - 1), True, key=fails_up_to)]

    def _without_an_optimizer(self) -> Blame:
        exporter, runtime = self._target.projects
        if not runtime or not exporter:
            return Blame("exporter", exporter) if exporter else Blame("runtime", runtime)
        exported = self._under({AS_EXPORTED: True})
        if any(one.kind == self._failure.kind for one in exported.failures):
            return Blame("exporter", exporter)
        return Blame("runtime", runtime) if exported.passed else Blame()

    def _without(self, passes: Collection[str]) -> Verdict:
        return self._under({WITHOUT: "\n".join(sorted(passes))})

    def _under(self, options: dict[str, Option]) -> Verdict:
        return self._run(replace(self._case, options=self._case.options | options))

    def _fails(self, verdict: Verdict) -> bool:
        return verdict.like(self._failure) is not None
