"""ggml's kernels on a quantized weight, against the gguf package's dequantization of it."""

from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from parityfuzz.cases.array import Array
from parityfuzz.cases.blocks import BlocksCase
from parityfuzz.cases.verdict import Failure, Severity, Verdict

Numbers = NDArray[Any]

WRONG_VALUES, WRONG_SHAPE = "wrong values", "wrong shape"
_UNIT, _HALF_UNIT = 2.0**-24, 2.0**-11
_WITH_A_MINIMUM = ("Q4_1", "Q5_1")  # which multiplies the float16 sum of a block of activations


def block_size(name: str) -> int:
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][0]


def dequantized(case: BlocksCase) -> Numbers:
    rows = case.weights.numpy().reshape(*case.weights.shape[:2], -1)
    with np.errstate(all="ignore"):
        return gguf.dequantize(rows, gguf.GGMLQuantizationType[case.type]).astype(np.float64)


def expected(case: BlocksCase) -> tuple[Numbers, Numbers]:
    """The values, and the tolerance of each."""
    weights, operand = dequantized(case), case.operand.numpy()
    # A weight may be a difference of two terms, so it errs as the largest of its block does.
    peaks = _block_peaks(weights, block_size(case.type))
    if case.kernel == "get_rows":
        taken = np.arange(len(operand))[:, None], operand
        return weights[taken], 4 * _UNIT * peaks[taken]
    x, repeats = operand.astype(np.float64), len(operand) // len(weights)
    weights, peaks = (one.repeat(repeats, 0).transpose(0, 2, 1) for one in (weights, peaks))
    lost = activation_error(case)
    roundings = (8 + x.shape[-1] / 32) * _UNIT + 2 * _HALF_UNIT * (case.type in _WITH_A_MINIMUM)
    return x @ weights, lost @ np.abs(weights) + roundings * ((np.abs(x) + lost) @ peaks)


def activation_error(case: BlocksCase) -> Numbers:
    """ggml rounds activations to 127 steps of their block's peak, and that step to float16."""
    x, size = case.operand.numpy().astype(np.float64), 256 if block_size(case.type) == 256 else 32
    step = _block_peaks(x, size) / 127
    off_grid = (
        (np.frexp(step)[0] != 0.5) | (step < 2.0**-24) | (np.fmod(x, step + (step == 0)) != 0)
    )
    error = step / 2 + (np.abs(x) + step) * _HALF_UNIT + 127 * 2.0**-25 * (step > 0)
    lost: Numbers = error * _block_peaks(off_grid.astype(float), size)
    return lost


def _block_peaks(numbers: Numbers, size: int) -> Numbers:
    peaks: Numbers = np.abs(numbers).reshape(-1, size).max(1).repeat(size).reshape(numbers.shape)
    return peaks


def judge(case: BlocksCase, observation: Array) -> Verdict:
    values, tolerance = expected(case)
    if observation.shape != values.shape:
        return _failed(WRONG_SHAPE, "", str(values.shape), str(observation.shape))
    if not np.isfinite(values).all():
        return Verdict(inconclusive="the dequantized weight is not finite")
    seen = observation.numpy()
    wrong = ~(np.abs(seen - values) <= tolerance)
    if not wrong.any():
        return Verdict(counts={"elements": values.size})
    first = int(wrong.argmax())
    message = f"{wrong.sum()} of {wrong.size} elements are outside their tolerance"
    allowed = f"{values.flat[first]:.7g} ± {tolerance.flat[first]:.2g}"
    return _failed(WRONG_VALUES, message, allowed, f"{seen.flat[first]:.7g}")


def _failed(symptom: str, message: str, wanted: str, seen: str) -> Verdict:
    severity = Severity.WRONG_RESULT
    return Verdict((Failure("mismatch", "compute", symptom, severity, message, wanted, seen),))
