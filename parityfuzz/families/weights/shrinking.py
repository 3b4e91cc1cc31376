"""Simpler weights cases."""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.weights import (
    BLOB_THRESHOLD,
    AddFunction,
    Const,
    Convert,
    Materialize,
    MaterializeModel,
    Part,
    SaveMultifunction,
    Step,
    WeightsCase,
)
from parityfuzz.families.weights.validation import validate

T = TypeVar("T")
Rename = Callable[[str], str]

_FUNCTION_NAMES = ("main", "f", "g", "h")
_CONST_NAMES = ("w", "v", "u")


def simpler_cases(case: WeightsCase) -> Iterator[WeightsCase]:
    for steps in _candidates(case.steps):
        candidate = replace(case, steps=steps)
        try:
            validate(candidate)
        except BadInputError:
            continue
        if candidate != case:
            yield candidate


def _candidates(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    yield from (steps[:end] for end in range(1, len(steps)))
    for count in (2, 1):  # a function often goes only with the step that uses it
        yield from itertools.combinations(steps, max(len(steps) - count, 0))
    for index, step in enumerate(steps):
        for simpler in _simpler_steps(step, steps[:index]):
            yield _splice(steps, index, simpler)
    # Consts that must stay alike change together.
    for simplify in _CONST_SIMPLIFIERS:
        yield tuple(_with_consts(step, simplify) for step in steps)
    functions = [name for step in steps for name in _new_function_names(step)]
    for rename in _renamings(functions, _FUNCTION_NAMES):
        yield tuple(_with_function_names(step, rename) for step in steps)
    consts = [
        c.name for step in steps if isinstance(step, AddFunction | Convert) for c in step.consts
    ]
    for rename in _renamings(consts, _CONST_NAMES):
        yield tuple(_with_consts(step, _const_renamer(rename)) for step in steps)


def _simpler_steps(step: Step, earlier: tuple[Step, ...]) -> Iterator[Step]:
    if isinstance(step, AddFunction | Convert):
        for index, const in enumerate(step.consts):
            yield replace(step, consts=_splice(step.consts, index))
            for simplify in _CONST_SIMPLIFIERS:
                yield replace(step, consts=_splice(step.consts, index, simplify(const)))
    if isinstance(step, Convert):
        yield replace(step, ios=18)
    if isinstance(step, Materialize | MaterializeModel):
        yield from (replace(step, rows=rows) for rows in _without_one(step.rows))
        source = step.source if isinstance(step, Materialize) else step.source.function
        if len(step.rows) == 1:
            yield replace(step, rows={source: next(iter(step.rows.values()))})
        yield replace(step, rows=dict.fromkeys(step.rows, 1))
    if isinstance(step, Materialize):
        added = [other.name for other in earlier if isinstance(other, AddFunction)]
        if step.source not in added:
            yield from (replace(step, source=name) for name in added)
    if isinstance(step, MaterializeModel):
        yield replace(step, reopen=False)
        for part in _earlier_parts(step.source, earlier):
            yield from (replace(step, source=part, reopen=reopen) for reopen in (False, True))
    if isinstance(step, SaveMultifunction):
        yield from (replace(step, parts=parts) for parts in _without_one(step.parts))
        for name, old in step.parts.items():
            for part in _earlier_parts(old, earlier):
                yield replace(step, parts=step.parts | {name: part})


def _earlier_parts(part: Part, steps: tuple[Step, ...]) -> Iterator[Part]:
    for step in steps:
        if isinstance(step, Convert | SaveMultifunction | MaterializeModel):
            if step.result == part.model:
                return
            yield from (Part(step.result, name) for name in _new_function_names(step) or ["main"])


_CONST_SIMPLIFIERS: tuple[Callable[[Const], Const], ...] = (
    lambda const: replace(const, dtype="float16"),
    lambda const: replace(const, shape=(min(const.size, BLOB_THRESHOLD),)),
    lambda const: replace(const, shape=(1,)),
    lambda const: replace(const, start=0, bump=0),
    lambda const: replace(const, start=min(const.start + const.bump, 1), bump=0),
)


def _with_consts(step: Step, change: Callable[[Const], Const]) -> Step:
    if isinstance(step, AddFunction | Convert):
        return replace(step, consts=tuple(map(change, step.consts)))
    return step


def _const_renamer(rename: Rename) -> Callable[[Const], Const]:
    return lambda const: replace(const, name=rename(const.name))


def _renamings(names: list[str], simple: tuple[str, ...]) -> Iterator[Rename]:
    def one(old: str, new: str) -> Rename:
        return lambda name: new if name == old else name

    for old in dict.fromkeys(names):
        simpler = simple[: simple.index(old)] if old in simple else simple
        free = [new for new in simpler if new not in names]
        yield from (one(old, new) for new in free[:2])  # "main" may change what happens


def _new_function_names(step: Step) -> list[str]:
    if isinstance(step, Materialize | MaterializeModel):
        return list(step.rows)
    if isinstance(step, SaveMultifunction):
        return list(step.parts)
    return [step.name] if isinstance(step, AddFunction) else []


def _with_function_names(step: Step, rename: Rename) -> Step:
    def keys(items: dict[str, T]) -> dict[str, T]:
        return {rename(name): item for name, item in items.items()}

    def part(old: Part) -> Part:
        return Part(old.model, rename(old.function))

    match step:
        case AddFunction():
            return replace(step, name=rename(step.name))
        case Materialize():
            return Materialize(rename(step.source), keys(step.rows))
        case MaterializeModel():
            return replace(step, source=part(step.source), rows=keys(step.rows))
        case SaveMultifunction():
            return replace(step, parts={name: part(p) for name, p in keys(step.parts).items()})
    return step


def _without_one(items: dict[str, T]) -> Iterator[dict[str, T]]:
    return ({name: item for name, item in items.items() if name != gone} for gone in items)


def _splice(items: tuple[T, ...], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])
