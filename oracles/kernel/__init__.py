"""A kernel on misaligned storage against the same kernel on aligned copies.

An address may change the order of a sum, and so its rounding, but nothing else.
"""

import numpy as np

from parityfuzz.cases.kernel import KERNELS, KernelCase, KernelObservation
from parityfuzz.cases.verdict import Failure, Severity, Verdict

WRONG_VALUES = "values differ from the aligned run's"
NON_FINITE = "non-finite values where the aligned run has none"
WRONG_TYPE = "the shape or dtype differs from the aligned run's"

_EPSILON = {
    "bfloat16": 2.0**-7,
    "float16": 2.0**-10,
    "float32": 2.0**-23,
    "complex64": 2.0**-23,
    "float64": 2.0**-52,
    "complex128": 2.0**-52,
}
_EXTRA_TERMS = 10  # a bias, and a convolution's window rounded up


def tolerance(case: KernelCase, largest: float) -> float:
    """How far two correct runs can differ, where `largest` is the output's largest magnitude."""
    arithmetic, terms = KERNELS[case.kernel].arithmetic, case.sizes[1] + _EXTRA_TERMS
    if arithmetic == "moves" or (arithmetic == "sums" and case.whole):
        return 0.0
    epsilon = _EPSILON[case.dtype]
    if arithmetic == "sums":  # each run rounds `terms` times, at partial sums below `terms`
        return epsilon * terms**2 * (4 if "complex" in case.dtype else 1)
    # 16-bit kernels accumulate in float32, and round to 16 bits a few times.
    accumulated = min(epsilon, _EPSILON["float32"]) * (terms + case.sizes[2])
    return (4 * epsilon + 4 * accumulated) * max(largest, 1.0)


def judge(case: KernelCase, seen: KernelObservation) -> Verdict:
    if seen.offsets != case.offsets:
        return Verdict(inconclusive="the operands did not land at the drawn offsets")
    if repr(seen.misaligned) != repr(seen.aligned):
        return _failed(WRONG_TYPE, "", repr(seen.aligned), repr(seen.misaligned), 0.0)
    expected, got = (
        a.numpy().astype(np.complex128).ravel() for a in (seen.aligned, seen.misaligned)
    )
    if not np.isfinite(expected).all():
        return Verdict(inconclusive="the aligned run's output is not finite")
    allowed = tolerance(case, float(np.abs(expected).max()))
    with np.errstate(invalid="ignore", over="ignore"):
        wrong = ~(np.abs(got - expected) <= allowed)
    if not wrong.any():
        return Verdict(counts={"elements": expected.size, "rounded": int((got != expected).sum())})
    first = int(wrong.argmax())
    return _failed(
        WRONG_VALUES if np.isfinite(got).all() else NON_FINITE,
        f"{wrong.sum()} of {wrong.size} elements differ by more than {allowed:.2g}",
        str(seen.aligned.numpy().flat[first]),
        str(seen.misaligned.numpy().flat[first]),
        allowed,
    )


def _failed(symptom: str, message: str, expected: str, seen: str, allowed: float) -> Verdict:
    severity, detail = Severity.WRONG_RESULT, {"tolerance": allowed}
    failure = Failure("mismatch", "misaligned", symptom, severity, message, expected, seen, detail)
    return Verdict((failure,))
