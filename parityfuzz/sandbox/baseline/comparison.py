"""A failure counts only where the baseline gets the same case right, or at least fails loudly.

Every verdict of a session passes through here. What both get wrong comes out as inconclusive,
so nothing downstream confirms, reduces or stores it.
"""

import contextlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import (
    BASELINE_REFUSES,
    BASELINE_RIGHT,
    BASELINE_WRONG,
    REFUSED,
    Failure,
    Severity,
    Verdict,
)
from parityfuzz.families import graph_family
from parityfuzz.sandbox.baseline.mending import Mending
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.runs import Run, Runner, counted
from parityfuzz.worker import symptoms

Way = Callable[[Runner, Case], Run]  # such as quickly, or in a fresh process

_ALWAYS_ASKED, _THEN_ONE_IN = 100, 8  # of the cases that pass


class Baseline:
    def __init__(self, own: Runner, other: Runner) -> None:
        self._own, self.session = own, other
        # Two targets differ in what they take. Two versions of one should not.
        self._refusals_count = own.info.name == other.info.name
        self._mending = Mending(own.family, self._mended_failure)
        self._passed = self._calls = 0

    @property
    def name(self) -> str:
        info, versions = self.session.info, self.session.ready.versions
        if info.is_adapter or not info.packages:
            return info.name
        return f"{info.name} on {info.packages[0]} {versions[info.packages[0]]}"

    def verdict(self, run: Run, way: Way) -> Verdict:
        """For one experiment, which the baseline runs in the same `way` where it matters."""
        if not self._is_amiss(run.verdict):
            return run.verdict
        return self._difference(run, way(self._other(), self._for_other(run.case)))

    def explored(self, runs: Sequence[Run]) -> list[Verdict]:
        """For new cases. The baseline runs some that passed too, to show what was mended."""
        self._passed += sum(run.verdict.passed for run in runs)
        self._calls += 1  # a pack is asked whole, since it costs little more than one case
        is_due = self._passed <= _ALWAYS_ASKED or self._calls % _THEN_ONE_IN == 0
        amiss = [run for run in runs if self._is_amiss(run.verdict)]
        passed = [run for run in runs if is_due and run.verdict.passed]
        # Most failures are old ones, and an error would cost a whole pack.
        theirs = [self._other().run_warm(self._for_other(run.case)) for run in amiss]
        theirs += self._other().run_packs([self._for_other(run.case) for run in passed])
        asked = amiss + passed
        verdicts = {id(a): self._explored(a, b) for a, b in zip(asked, theirs, strict=True)}
        return [verdicts.get(id(run), run.verdict) for run in runs]

    def _explored(self, ours: Run, theirs: Run) -> Verdict:
        if ours.verdict.unsupported and theirs.verdict.passed:
            ours = self._own.run_warm(ours.case)  # in a pack, a refusal may be a guess
        verdict = self._difference(ours, theirs) if self._is_amiss(ours.verdict) else ours.verdict
        if theirs.verdict.passed:
            return counted(verdict, BASELINE_RIGHT)
        if verdict.passed and self._is_amiss(theirs.verdict):
            with contextlib.suppress(OutOfTimeError):
                mended = self._mending.of(ours.case, _failures(theirs.verdict)[0])
                return replace(verdict, mended=mended)
        return verdict

    def _difference(self, ours: Run, theirs: Run) -> Verdict:
        if theirs.verdict.passed:
            return Verdict(_failures(ours.verdict), counts=ours.verdict.counts)
        if ours.verdict.unsupported:
            return ours.verdict
        if failures := self._in_a_part_that_was_right(ours, theirs):
            return replace(ours.verdict, failures=failures)
        if self._is_newly_silent(ours, theirs):
            return ours.verdict
        reason = BASELINE_WRONG if theirs.verdict.failures else BASELINE_REFUSES
        return counted(Verdict(inconclusive=reason, counts=ours.verdict.counts), reason)

    def _in_a_part_that_was_right(self, ours: Run, theirs: Run) -> tuple[Failure, ...]:
        """So an old bug in one output of a graph does not hide a new one in another."""
        case, family = ours.case, self._own.family
        if isinstance(case, Graph) and None not in (ours.observation, theirs.observation):
            parts = graph_family().differing_parts(case, ours.observation, theirs.observation)
            for new, old in parts:
                failures = family.judge(case, new, self._own.traits).failures
                if failures and family.judge(theirs.case, old, self.session.traits).passed:
                    return failures
        return ()

    def _is_newly_silent(self, ours: Run, theirs: Run) -> bool:
        """Whether a change that adds an op, or ends an error, gives a wrong result in its place.

        One node must show that by itself. Else the refusal may have hidden an old bug beside it.
        """
        if not (self._refusals_count and _went_silent(theirs.verdict, ours.verdict)):
            return False
        if not isinstance(ours.case, Graph) or len(ours.case.nodes) == 1:
            return True
        own, other = self._own.run_warm, self._other().run_warm
        wrong = ((x, own(x).verdict) for x in graph_family().single_nodes(ours.case))
        return any(
            _went_silent(other(self._for_other(part)).verdict, verdict)
            for part, verdict in wrong
            if verdict.failures
        )

    def _mended_failure(self, case: Case, *, fresh: bool) -> Failure | None:
        """How the baseline fails a case that the target passes."""
        other = self._other()
        theirs = (other.run_fresh if fresh else other.run_warm)(self._for_other(case)).verdict
        ours = self._own.run_fresh if fresh else self._own.run_warm
        is_mended = self._is_amiss(theirs) and ours(case).verdict.passed
        return _failures(theirs)[0] if is_mended else None

    def _is_amiss(self, verdict: Verdict) -> bool:
        return bool(verdict.failures or (verdict.unsupported and self._refusals_count))

    def _other(self) -> Runner:
        self.session.deadline = self._own.deadline
        return self.session

    def _for_other(self, case: Case) -> Case:
        offered = self.session.traits.options
        options = {k: v for k, v in case.options.items() if v in offered.get(k, ())}
        return replace(case, options=options)


def _went_silent(before: Verdict, now: Verdict) -> bool:
    was_loud = before.unsupported or any(one.kind != "mismatch" for one in before.failures)
    return bool(was_loud) and any(one.kind == "mismatch" for one in now.failures)


def _failures(verdict: Verdict) -> tuple[Failure, ...]:
    """To refuse what the other version gets right is a failure too."""
    if not verdict.unsupported:
        return verdict.failures
    reason = verdict.unsupported.strip().partition("\n")[0]
    symptom = f"{REFUSED}: {symptoms.normalise(reason)}"
    detail = {"python_stack": list(verdict.refused_at)} if verdict.refused_at else {}
    return (Failure("error", "compile", symptom, Severity.ERROR, reason, detail=detail),)
