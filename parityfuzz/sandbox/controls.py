"""Keeps out the failures of what a target only runs on, such as the runtime after an optimizer."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Control, Verdict
from parityfuzz.sandbox.runs import Run


def controlled(run: Run, controls: Sequence[Control], rerun: Callable[[Case], Run]) -> Run:
    """`run`, which is inconclusive if it failed and a control shows the fault to lie elsewhere."""
    for control in controls:
        if all(failure.kind in control.spares for failure in run.verdict.failures):
            continue
        if control.only_with and not run.case.options.get(control.only_with):
            continue
        variant = replace(run.case, options=run.case.options | {control.option: True})
        if rerun(variant).verdict.passed != control.must_pass:
            return Run(run.case, Verdict(inconclusive=control.otherwise))
    return run
