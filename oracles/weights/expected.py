"""What each step of a weights case must leave, worked out without coremltools."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.weights import (
    BLOB_THRESHOLD,
    AddFunction,
    Const,
    Convert,
    Deduplicate,
    Materialize,
    MaterializeModel,
    Part,
    SaveMultifunction,
    WeightsCase,
)


@dataclass(frozen=True)
class Expected:
    """One function."""

    consts: tuple[Const, ...]
    stored_as: tuple[Hashable, ...]  # for each const; those with equal keys are stored once
    rows: int | None = None


Functions = dict[str, Expected]  # in a saved model, the first is the default


def values(const: Const) -> NDArray[Any]:
    flat = np.arange(const.size) + const.start + 0.1
    flat[-1] += const.bump
    return flat.astype(const.dtype).reshape(const.shape)


def stored_weights(functions: Functions) -> int:
    """How many entries the weight file needs."""
    pairs = (pair for f in functions.values() for pair in zip(f.consts, f.stored_as, strict=True))
    return len({key for const, key in pairs if const.size >= BLOB_THRESHOLD})


def expected_programs(case: WeightsCase) -> Iterator[Functions]:
    """One for each observed program. Raises BadInputError where a step is impossible."""
    models: dict[str, Functions] = {}
    functions: Functions = {}
    for index, step in enumerate(case.steps):
        match step:
            case AddFunction():
                functions = functions | {step.name: _new(index, step.consts)}
            case Deduplicate():
                functions = _deduplicated(functions)
            case Materialize():
                functions = _materialized(functions, step.source, step.rows)
            case Convert():
                functions = models[step.result] = {"main": _new(index, step.consts)}
            case SaveMultifunction():
                parts = {name: _find(models, part) for name, part in step.parts.items()}
                functions = models[step.result] = _deduplicated(parts)
            case MaterializeModel():
                _find(models, step.source)
                before = models[step.source.model]
                functions = _materialized(before, step.source.function, step.rows)
                models[step.result] = functions
        yield functions
    if not case.saves_models:
        yield functions


def _new(index: int, consts: tuple[Const, ...]) -> Expected:
    return Expected(consts, tuple((index, const.name) for const in consts))


def _find(models: dict[str, Functions], part: Part) -> Expected:
    if part.function not in models.get(part.model, {}):
        raise BadInputError(f"no earlier step saves {part.function!r} in {part.model!r}")
    return models[part.model][part.function]


def _deduplicated(functions: Functions) -> Functions:
    def by_value(function: Expected) -> Expected:
        keys = tuple((c.dtype, c.shape, values(c).tobytes()) for c in function.consts)
        return replace(function, stored_as=keys)

    return {name: by_value(function) for name, function in functions.items()}


def _materialized(functions: Functions, source: str, rows: dict[str, int]) -> Functions:
    if source not in functions:
        raise BadInputError(f"no earlier step adds the function {source!r}")
    original = functions[source]
    if original.rows is not None and set(rows.values()) != {original.rows}:
        raise BadInputError(f"{source!r} already has {original.rows} rows")
    return functions | {name: replace(original, rows=count) for name, count in rows.items()}
