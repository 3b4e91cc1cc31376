"""Which weights cases can be run."""

import re
from collections.abc import Iterable

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.weights import (
    MAX_ROWS,
    AddFunction,
    Const,
    Convert,
    Deduplicate,
    Materialize,
    MaterializeModel,
    ModelStep,
    SaveMultifunction,
    WeightsCase,
)
from parityfuzz.oracles.weights.expected import expected_programs

_MAX_ITEMS = 64
_MAX_ELEMENTS = 110  # so that the values fit int8


def validate(case: WeightsCase) -> None:
    _require(0 < len(case.steps) <= _MAX_ITEMS, f"1 to {_MAX_ITEMS} steps")
    results = [step.result for step in case.steps if isinstance(step, ModelStep)]
    _require(len(results) in (0, len(case.steps)), "steps on a program or on models, not both")
    _require(len(set(results)) == len(results), "an id of its own for each model")
    _require(all(re.fullmatch("m[0-9]+", result) for result in results), "model ids such as 'm3'")
    for index, step in enumerate(case.steps):
        match step:
            case AddFunction():
                _validate_names([step.name])
                _validate_consts(step.consts)
            case Convert():
                _validate_consts(step.consts)
            case Deduplicate():
                only_additions = all(isinstance(s, AddFunction) for s in case.steps[:index])
                _require(index > 0 and only_additions, "only add_function before deduplication")
            case Materialize() | MaterializeModel():
                _validate_names(step.rows)
                _require(
                    all(0 < n <= MAX_ROWS for n in step.rows.values()), f"1 to {MAX_ROWS} rows"
                )
            case SaveMultifunction():
                _validate_names(step.parts)
    list(expected_programs(case))


def _validate_consts(consts: tuple[Const, ...]) -> None:
    _validate_names(const.name for const in consts)
    for const in consts:
        _require(not re.fullmatch(r"x|y\d+", const.name), "const names other than x, y0, y1, ...")
        _require(len(const.shape) in (1, 2) and min(const.shape) > 0, "consts of rank 1 or 2")
        _require(const.size <= _MAX_ELEMENTS, f"consts of at most {_MAX_ELEMENTS} elements")
        _require(0 <= const.start <= 9 and const.bump in (0, 1), "starts to 9, and bumps to 1")


def _validate_names(names: Iterable[str]) -> None:
    names = list(names)
    _require(0 < len(set(names)) == len(names) <= _MAX_ITEMS, f"1 to {_MAX_ITEMS} distinct names")
    _require(all(name.isascii() and name.isidentifier() for name in names), "MIL identifiers")


def _require(holds: bool, need: str) -> None:
    if not holds:
        raise BadInputError(f"a weights case needs {need}")
