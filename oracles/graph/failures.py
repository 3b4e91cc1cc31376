"""The ways in which a graph's results can be wrong, put into words."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import A_FACTOR, AN_OFFSET, REORDERED, SLIGHT, Failure, Severity
from parityfuzz.oracles.graph.expectation import Expected
from parityfuzz.oracles.graph.values import widened

WRONG_COUNT = "wrong number of outputs"
WRONG_SHAPE = "wrong shape"
WRONG_DTYPE = "wrong dtype"
WRONG_VALUES = "wrong values"
WRONG_INPUT = "wrong input after the run"
NON_FINITE = "NaN or infinity differs"
WRONG_GRADIENT = "wrong gradient"
NON_FINITE_GRADIENT = "a gradient is NaN or infinite"
SHARES_MEMORY = "an output shares its memory with an input"
SHARES_NO_MEMORY = "a view of an input is a copy"

_SLIGHT_SHARE = 0.01  # of the largest right value, or of 1
_LAW_SHARE = 0.02  # of the error: what a law may leave unexplained
_ENOUGH = 64  # wrong elements, to see whether they vary
_SHOWN = 4
_ROWS, _COLUMNS = 16, 64


class Place(NamedTuple):
    position: int  # in Graph.rounds
    round: int
    side: str  # "output", "input", "buffer" or "gradient"
    number: int

    def __str__(self) -> str:
        run = f" in run {self.position + 1}" if self.position else ""
        return f"{self.side} {self.number}{run}"

    def detail(self) -> dict[str, Any]:
        return {"position": self.position, "round": self.round, self.side: self.number}


def worth_reporting(found: Iterable[Failure]) -> tuple[Failure, ...]:
    """Without those that most likely follow from another."""
    failures = sorted(found, key=lambda failure: failure.severity)
    if any(failure.symptom == WRONG_VALUES for failure in failures):
        failures = [f for f in failures if f.symptom not in (WRONG_INPUT, NON_FINITE)]
    return tuple(failures)


def _mismatch(place: Place, symptom: str, expected: object, seen: object, message: str) -> Failure:
    return Failure(
        "mismatch",
        "run",
        symptom,
        Severity.WRONG_RESULT,
        message,
        str(expected),
        str(seen),
        place.detail(),
    )


def wrong_count(place: Place, graph: Graph, observed: Round) -> Failure:
    expected, seen = len(graph.outputs), len(observed.outputs)
    return _mismatch(place, WRONG_COUNT, expected, seen, f"{seen} outputs, not {expected}")


def wrong_shape(place: Place, expected: Array, seen: Array) -> Failure:
    return _mismatch(place, WRONG_SHAPE, expected, seen, f"{place} has the wrong shape")


def wrong_dtype(place: Place, expected: Array, seen: Array) -> Failure:
    return _mismatch(place, WRONG_DTYPE, expected, seen, f"{place} has the wrong dtype")


def wrong_sharing(place: Place, number: int, shares: bool) -> Failure:
    """Of an output and input `number`. `shares` is what the target does."""
    words = ("a storage of its own", f"the storage of input {number}")
    return Failure(
        "mismatch",
        "run",
        SHARES_MEMORY if shares else SHARES_NO_MEMORY,
        Severity.CONTRACT,
        f"{place} has {words[shares]}",
        words[not shares],
        words[shares],
        place.detail() | {"shared_input": number},
    )


def wrong_values(place: Place, expected: Expected, seen: Tensor, wrong: Tensor) -> Failure:
    excess = (widened(seen) - widened(expected.value)).abs()
    finite = wrong & excess.isfinite()
    is_finite = bool(finite.any())
    shown = finite if is_finite else wrong
    ranks = torch.where(shown, excess.nan_to_num(1.0) + 1e-300, -1.0).flatten()
    worst = ranks.sort(descending=True, stable=True).indices[: min(_SHOWN, int(shown.sum()))]
    columns = [tensor.flatten()[worst].tolist() for tensor in (expected.value, seen)]
    tolerances = expected.tolerance.flatten()[worst].tolist()
    elements = list(zip(worst.tolist(), *columns, tolerances, strict=True))

    def at(index: int) -> str:
        return str([int(part) for part in np.unravel_index(index, tuple(wrong.shape))])

    symptom = WRONG_INPUT if place.side == "input" else WRONG_VALUES if is_finite else NON_FINITE
    if place.side == "gradient":
        symptom = WRONG_GRADIENT if is_finite else NON_FINITE_GRADIENT
    message = f"{place} differs in {int(wrong.sum())} of {wrong.numel()} elements"
    return Failure(
        "mismatch",
        "run",
        symptom,
        Severity.WRONG_RESULT if is_finite else Severity.NON_FINITE,
        message + (f", by up to {float(ranks.max()):.3g}" if is_finite else ""),
        ", ".join(
            f"{at(i)} = {_text(right)}" + (f" ± {slack:.1g}" if slack else "")
            for i, right, _, slack in elements
        ),
        ", ".join(f"{at(i)} = {_text(got)}" for i, _, got, _ in elements),
        place.detail()
        | {
            "elements": [
                {"index": i, "expected": _json(right), "seen": _json(got), "tolerance": slack}
                for i, right, got, slack in elements
            ],
            "manners": _manners(expected, widened(seen), finite),
            "distinct": len(expected.value[finite][:_ENOUGH].abs().unique())
            if is_finite and expected.value.dtype != torch.bool
            else 0,
            "difference": _picture(wrong, expected.masked, elements[0][0]),
        },
    )


def _manners(expected: Expected, seen: Tensor, wrong: Tensor) -> list[str]:
    """The simple laws that the wrong elements follow. A few elements follow many, by chance."""
    right = widened(expected.value)
    if not wrong.any() or right.is_complex():
        return []
    ought, got = right[wrong], seen[wrong]
    error = (got - ought).abs()
    worst = int(error.argmax())
    slack = error[worst] * _LAW_SHARE + expected.tolerance[wrong]
    largest = max(float(right.nan_to_num(0, 0, 0).abs().max()), 1)
    manners = [SLIGHT] if error[worst] <= _SLIGHT_SHARE * largest else []
    factor, offset = float(got[worst] / ought[worst]), float(got[worst] - ought[worst])
    for digits in range(1, 5):  # noise may decide the last, so each rounding that fits is a law
        times, plus = (float(f"{number:.{digits}g}") + 0 for number in (factor, offset))
        if ((got - ought * times).abs() <= slack).all():
            manners += [A_FACTOR, f"times {times:g}"]
        if ((got - ought - plus).abs() <= slack).all():
            manners += [AN_OFFSET, f"plus {plus:g}"]
    if ((got.sort().values - ought.sort().values).abs() <= slack.max()).all():
        manners.append(REORDERED)
    return sorted(set(manners))


def _text(number: complex) -> str:
    return str(number) if isinstance(number, int) else f"{number:.8g}"


def _json(number: complex) -> float | str:
    return number if isinstance(number, (int, float)) and math.isfinite(number) else str(number)


def _picture(wrong: Tensor, masked: Tensor, worst: int) -> list[str]:
    """The part of the tensor around its worst element, with the last axis across."""
    width = wrong.shape[-1] if wrong.ndim else 1
    top, left = worst // width // _ROWS * _ROWS, worst % width // _COLUMNS * _COLUMNS
    marks = (wrong.long() + 2 * masked.long()).reshape(-1, width)
    window = marks[top : top + _ROWS, left : left + _COLUMNS]
    return ["".join(".x?"[mark] for mark in row) for row in window.tolist()]
