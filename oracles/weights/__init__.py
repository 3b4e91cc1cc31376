"""Every function reads its own weights, and shared weights are stored once.

A case gets one failure, the first: later ones are mostly its consequences.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parityfuzz.cases.verdict import Failure, Kind, Severity, Verdict
from parityfuzz.cases.weights import (
    BLOB_THRESHOLD,
    MAX_ROWS,
    Function,
    Materialize,
    Program,
    Value,
    WeightsCase,
    step_name,
)
from parityfuzz.oracles.weights.expected import (
    Expected,
    Functions,
    expected_programs,
    stored_weights,
    values,
)

# By clause. Its name is stored in a failure's detail, and picks the lines of repro.py.
_SYMPTOMS: dict[str, tuple[str, Kind, Severity]] = {
    "collision": ("different weights share a weight_id", "mismatch", Severity.WRONG_RESULT),
    "values": ("a function computes other values", "mismatch", Severity.WRONG_RESULT),
    "precision": ("a function lost its source's precision", "mismatch", Severity.WRONG_RESULT),
    "exists": ("a function is missing, or has another shape", "contract", Severity.CONTRACT),
    "default": ("the default function is lost", "contract", Severity.CONTRACT),
    "range": ("a dynamic input lost its range", "contract", Severity.CONTRACT),
    "ids": ("a copy lost its source's weight_id", "contract", Severity.CONTRACT),
    "sharing": ("a shared weight is stored more than once", "contract", Severity.CONTRACT),
}
_X = np.array([0, 3]).reshape(2, 1, 1)  # exact in every dtype


class _UnknownOpError(Exception):
    pass


def judge_weights(case: WeightsCase, seen: tuple[Program, ...]) -> Verdict:
    try:
        failure = next(_failures(case, seen), None)
    except _UnknownOpError as error:
        return Verdict(inconclusive=f"the oracle cannot evaluate MIL's {error}")
    return Verdict((failure,) if failure else ())


def _failures(case: WeightsCase, seen: tuple[Program, ...]) -> Iterator[Failure]:
    for index, (expected, program) in enumerate(zip(expected_programs(case), seen, strict=True)):
        step = case.steps[index] if index < len(case.steps) else None
        check = _Check(step_name(step) if step else "reload", index)
        for failure in check.contents(expected, program):
            # Equal ids do harm only once saved. They then show as wrong values or as an error.
            yield from check.collisions(seen[index - 1], failure) if step is None else ()
            yield failure
        if isinstance(step, Materialize):
            yield from check.kept_ids(step, seen[index - 1], program)
        if step is None or case.saves_models:
            yield from check.saved(expected, program, has_ranges=case.saves_models)


class _Check:
    """The clauses, for the program that one step left."""

    def __init__(self, stage: str, index: int) -> None:
        self._stage, self._index = stage, index

    def _failure(self, clause: str, why: str, expected: Any, seen: Any, **detail: Any) -> Failure:
        symptom, kind, severity = _SYMPTOMS[clause]
        detail |= {"clause": clause, "step": self._index}
        return Failure(kind, self._stage, symptom, severity, why, str(expected), str(seen), detail)

    def contents(self, expected: Functions, program: Program) -> Iterator[Failure]:
        if "default function" in program.message.lower():
            yield self._failure("default", program.message, next(iter(expected)), program.error)
        elif program.error:
            detail = {"clause": "error", "step": self._index}
            yield Failure(
                "error", self._stage, program.error, Severity.ERROR, program.message, detail=detail
            )
        wanted = {name: function.rows for name, function in expected.items()}
        found = {name: function.rows for name, function in program.functions.items()}
        for name in expected:
            if name not in found or found[name] != wanted[name]:
                why = f"the rows of {name!r} are not those asked for (None is dynamic)"
                yield self._failure("exists", why, wanted, found, function=name)
        for name, function in expected.items():
            yield from self._outputs(name, function, program.functions[name])

    def _outputs(self, name: str, expected: Expected, function: Function) -> Iterator[Failure]:
        if len(function.outputs) != len(expected.consts):
            counts = len(expected.consts), len(function.outputs)
            yield self._failure("exists", f"{name!r} has other outputs", *counts, function=name)
        for index, (const, output) in enumerate(
            zip(expected.consts, function.outputs, strict=True)
        ):
            dtype, where = const.compute_dtype, {"function": name, "output": index}
            right, result = _X.astype(dtype) + values(const).astype(dtype), _evaluate(output)
            subject = f"in {name!r}, x + {const.name!r}"
            if result.shape != right.shape or not np.allclose(result, right, rtol=2**-9, atol=0):
                why = f"{subject} is wrong at x = 0"
                yield self._failure("values", why, _short(right), _short(result), **where)
            used = {value.dtype for value in _upstream(output) if value.op == "add"}
            if used - {dtype} or result.dtype != right.dtype or not np.array_equal(result, right):
                why = f"{subject} is computed in {', '.join(sorted(used))}, not in {dtype}"
                yield self._failure("precision", why, _short(right), _short(result), **where)

    def collisions(self, in_memory: Program, effect: Failure) -> Iterator[Failure]:
        owners: dict[str, tuple[str, Value]] = {}
        for name, function in in_memory.functions.items():
            for value in _weights(function):
                if value.weight_id is None:
                    continue
                other, first = owners.setdefault(value.weight_id, (name, value))
                if first.const != value.const:
                    why = (
                        f"{first.name!r} of {other!r} and {value.name!r} of {name!r} differ, but "
                        f"both have the id {value.weight_id!r}. Once saved: {effect.message}"
                    )
                    where = {k: v for k, v in effect.detail.items() if k in ("function", "output")}
                    yield self._failure("collision", why, effect.expected, effect.seen, **where)

    def kept_ids(self, step: Materialize, before: Program, after: Program) -> Iterator[Failure]:
        ids = {value.name: value.weight_id for value in _weights(before.functions[step.source])}
        for name in step.rows:
            for value in _weights(after.functions[name]):
                if ids.get(value.name) not in (None, value.weight_id):
                    why, old = f"{value.name!r} of {name!r} has a new id", ids[value.name]
                    yield self._failure("ids", why, old, value.weight_id, function=name)

    def saved(self, expected: Functions, model: Program, *, has_ranges: bool) -> Iterator[Failure]:
        default = next(iter(expected))
        if model.default != default:
            why = f"the model now runs {model.default!r} by default, not {default!r}"
            yield self._failure("default", why, default, model.default)
        for name, function in expected.items():
            most = model.functions[name].max_rows
            if has_ranges and function.rows is None and most != MAX_ROWS:
                why = f"{name!r} took up to {MAX_ROWS} rows, and now takes up to {most}"
                yield self._failure("range", why, MAX_ROWS, most, function=name)
        needed = stored_weights(expected)
        stored = len({blob for name in expected for blob in model.functions[name].blobs})
        if stored > needed:
            why = f"the weight file has {stored} entries for {needed} distinct weight(s)"
            yield self._failure("sharing", why, needed, stored)


def _upstream(value: Value) -> Iterator[Value]:
    yield value
    for operand in value.inputs.values():
        yield from _upstream(operand)


def _weights(function: Function) -> Iterator[Value]:
    everything = (value for output in function.outputs for value in _upstream(output))
    return (value for value in everything if value.const and value.const.size >= BLOB_THRESHOLD)


def _evaluate(value: Value) -> NDArray[Any]:
    def operand(name: str) -> NDArray[Any]:
        return _evaluate(value.inputs[name])

    match value.op:
        case "input":
            result = _X
        case "const" if value.const:
            result = value.const.numpy()
        case "cast" | "identity":
            result = operand("x")
        case "add":
            result = operand("x") + operand("y")
        case "constexpr_affine_dequantize":
            shifted = operand("quantized_data").astype("float32") - operand("zero_point")
            result = shifted * operand("scale")
        case _:
            raise _UnknownOpError(value.op)
    return result.astype(value.dtype)


def _short(result: NDArray[Any]) -> str:
    return f"{result.dtype} {np.array2string(result[0].ravel(), threshold=12, max_line_width=200)}"
