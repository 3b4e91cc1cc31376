"""Judges a target's logits against those of the model in transformers."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from parityfuzz.cases.architecture import ArchitectureCase, Decoded, Setting
from parityfuzz.cases.verdict import Failure, Severity, Verdict
from parityfuzz.emit.architecture_model import (
    decode,
    in_one_call,
    logits_of,
    model_of,
    quietly,
    weight_sum,
    without,
)
from parityfuzz.oracles.architecture.replicas import (
    Tolerance,
    errors_by_row,
    least_tolerance,
    tolerance_of,
)
from parityfuzz.oracles.architecture.weights import round_weights, why_not_rounded

WRONG_LOGITS, IGNORES = "gives wrong logits", "ignores "
CHANGES_STATE, CHANGES_TIES = "comes back with another ", "comes back with other ties"
_FAR = 0.05  # of the largest logit: such a result is not worth a replica


def judge(case: ArchitectureCase, seen: Decoded) -> Verdict:
    if (right := logits_of(in_one_call(case))) is None:
        return Verdict(inconclusive="transformers rejects the model")
    if failure := next(_changes_of_state(seen), None):
        return Verdict((failure,))
    logits = seen.logits.torch()
    if logits.shape != right.shape:
        message = f"the logits have shape {list(logits.shape)}, not {list(right.shape)}"
        return Verdict((_mismatch("gives logits of another shape", message),))
    for name, one in seen.tensors.items():
        if fault := why_not_rounded(one.exact.torch(), one.rounded.torch(), one.type):
            return Verdict((_mismatch("is rounded wrongly", f"{name} {fault}"),))
    if (errors_by_row(logits, right) <= least_tolerance(right)).all():
        return Verdict(counts={"elements": right.numel()})
    return _judge_closely(case, seen, logits, right)


@quietly()
def _judge_closely(case: ArchitectureCase, seen: Decoded, logits: Tensor, exact: Tensor) -> Verdict:
    model = model_of(case)
    if not math.isclose(weight_sum(model), seen.weight_sum, rel_tol=1e-5):
        return Verdict(inconclusive="the target's transformers builds other weights than ours")
    stored = (
        (name, x.exact.torch(), x.rounded.torch(), x.type) for name, x in seen.tensors.items()
    )
    unrounded = round_weights(model, stored) if seen.tensors else {}
    tolerance = _tolerance(model, case, seen, logits, unrounded)
    right = tolerance.right
    if not (wrong := tolerance.wrong_rows(logits)):
        masked = int((~tolerance.is_useful).sum()) * right.shape[1]
        if masked == right.numel():
            return Verdict(inconclusive="rounding alone could give any logits")
        return Verdict(counts={"elements": right.numel(), "masked": masked})
    if wrong[0] >= tolerance.first_toss_up:
        return Verdict(inconclusive="rounding may choose other experts")
    cached = logits_of(case)
    if cached is not None and tolerance.wrong_rows(cached, exact):
        if not tolerance.wrong_rows(logits, cached):
            return Verdict(counts={"elements": right.numel()})
        return Verdict(inconclusive="transformers gives other logits with its cache than without")
    if warning := next((x for x in seen.warnings if _names_any(x, case.settings)), None):
        return Verdict(unsupported=f"it warns: {warning.strip()}")
    ignored = " and ".join(_ignored(case, seen, logits))
    message = tolerance.describe(logits, range(len(logits)))
    # repro.py compares with the model as it is, so its bound includes what lossy weights cost.
    detail = {"tolerance": (tolerance.by_row + errors_by_row(right, exact)).tolist()}
    return Verdict((_mismatch(IGNORES + ignored if ignored else WRONG_LOGITS, message, detail),))


def _ignored(case: ArchitectureCase, seen: Decoded, logits: Tensor) -> list[str]:
    """The fewest settings without which transformers gives what the target gave."""
    for count in range(1, 0 if seen.tensors else len(case.settings) + 1):
        matches = [
            [one.label for one in some]
            for some in itertools.combinations(case.settings, count)
            if _is_right_for(without(case, *(one.path for one in some)), seen, logits)
        ]
        if matches:  # of a switch and the value that it switches on, the value has the shorter name
            return min(matches, key=lambda labels: len("".join(labels)))
    return []


def _is_right_for(case: ArchitectureCase, seen: Decoded, logits: Tensor) -> bool:
    """By that model's own tolerance, since it may have a GELU that the drawn one lacks."""
    right = logits_of(in_one_call(case))
    if right is None or errors_by_row(logits, right).max() > _FAR * right.abs().max():
        return False
    return not _tolerance(model_of(case), case, seen, logits, {}).wrong_rows(logits)


def _tolerance(
    model: Any, case: ArchitectureCase, seen: Decoded, logits: Tensor, unrounded: dict[str, str]
) -> Tolerance:
    run = functools.partial(decode, model, in_one_call(case).calls())
    return tolerance_of(model, run, logits, len(logits), seen.arithmetic, unrounded)


def _names_any(warning: str, settings: tuple[Setting, ...]) -> bool:
    def spaced(text: str) -> str:
        return f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} "

    return any(spaced(one.label) in spaced(warning) for one in settings)


def _changes_of_state(seen: Decoded) -> Iterator[Failure]:
    """A model that is saved whole must come back bit for bit, even where no logit shows it."""
    before, after = seen.states or ({}, {})
    for name in sorted(before.keys() | after.keys()):
        old, new = (state.get(name, ("absent", name)) for state in (before, after))
        if old[0] != new[0]:
            message = f"{name} was {old[0]}, and is {new[0]}"
            yield _mismatch(CHANGES_STATE + name.rpartition(".")[2], message, {"name": name})
        elif old[1] != new[1]:
            message = f"{name} was stored as {old[1]}, and is stored as {new[1]}"
            yield _mismatch(CHANGES_TIES, message, {"name": name})


def _mismatch(symptom: str, message: str, detail: dict[str, Any] | None = None) -> Failure:
    return Failure("mismatch", "run", symptom, Severity.WRONG_RESULT, message, detail=detail or {})
