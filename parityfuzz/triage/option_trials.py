"""A failing case under each other value of its target's options, changed one at a time."""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from parityfuzz.cases.base import Case
from parityfuzz.cases.verdict import Traits, Verdict
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.targets.conditions import CONDITIONS


def try_options(
    case: Case, traits: Traits, verdict_of: Callable[[Case], Verdict]
) -> dict[str, tuple[str, ...]]:
    """The entry's fields that hold "option=value". What time did not allow is in none of them."""
    # A condition that the failure does not need cures nothing, and would cost a run.
    offered = {n: v for n, v in traits.options.items() if n in case.options or n not in CONDITIONS}
    own = {name: case.options.get(name, values[0]) for name, values in offered.items()}
    fails = [f"{name}={value}" for name, value in own.items()]
    cures, refusals = [], []
    others = [(n, v) for n, values in offered.items() for v in values if v != own[n]]
    with contextlib.suppress(OutOfTimeError):
        for name, value in others:
            setting = f"{name}={value}"
            verdict = verdict_of(replace(case, options=case.options | {name: value}))
            if verdict.failures:
                fails.append(setting)
            elif verdict.unsupported:
                refusals.append(setting)
            # An option that only widens the tolerance hides the bug, and cures nothing.
            elif verdict.passed and setting not in traits.option_precision:
                cures.append(setting)
    return {"fails_with": tuple(fails), "cured_by": tuple(cures), "refused_with": tuple(refusals)}
