"""Multifunction Core ML programs whose names and weights invite mix-ups."""

from typing import get_args

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from msgspec.structs import replace

from parityfuzz.cases.weights import (
    MAX_ROWS,
    AddFunction,
    Const,
    Convert,
    Deduplicate,
    Dtype,
    Materialize,
    MaterializeModel,
    Part,
    SaveMultifunction,
    Step,
    WeightsCase,
)
from parityfuzz.strategies.draw import Draw, strategy_of
from parityfuzz.strategies.names import draw_mil_name, other_splits

MAX_FUNCTIONS = 16
# Around the weight file's threshold of 10 elements, and const_deduplication's of 100.
_SHAPES = ((10,), (11,), (9,), (2, 5), (5, 2), (3, 3), (1,), (99,), (100,), (101,), (10, 11))
_SHAPE_WEIGHTS = (6, 2, 3, 2, 1, 1, 1, 1, 1, 1, 1)

Rows = dict[str, int | None]  # of each function; None while symbolic


def multifunction_programs(max_functions: int = 4) -> st.SearchStrategy[WeightsCase]:
    """Cases for a materializer: one MIL program whose functions are added, deduplicated, replaced
    and materialized.

    Const names repeat across functions, or join ambiguously with the functions' names. Sizes
    straddle the 10 elements from which a const goes to the weight file.
    """
    _check_count(max_functions)
    return strategy_of(lambda draw: draw_program_case(draw, draw.integer(1, max_functions)))


def multifunction_calls(max_functions: int = 3) -> st.SearchStrategy[WeightsCase]:
    """Cases for a materializer: converted models that pass through `save_multifunction` and
    `materialize_dynamic_shape_mlmodel`, in any order and more than once.
    """
    _check_count(max_functions)
    return strategy_of(lambda draw: draw_model_case(draw, draw.integer(1, max_functions)))


def _check_count(max_functions: int) -> None:
    if not isinstance(max_functions, int) or not 1 <= max_functions <= MAX_FUNCTIONS:
        raise InvalidArgument(f"max_functions={max_functions!r} must be from 1 to {MAX_FUNCTIONS}")


def draw_program_case(draw: Draw, functions: int) -> WeightsCase:
    added: list[AddFunction] = []
    at_first = functions - (functions > 1 and draw.chance(0.3))
    for _ in range(at_first):
        added.append(_draw_function(draw, added, may_replace=False))
    steps: list[Step] = [*added, *[Deduplicate()] * draw.chance(0.3)]
    rows: Rows = {function.name: None for function in added}

    def materialize(source: str) -> None:
        steps.append(step := Materialize(source, _draw_rows(draw, source, rows)))
        rows.update(step.rows)

    for index, function in enumerate(draw.shuffled(added)):
        if index == 0 or not draw.chance(0.15):
            materialize(function.name)
    if at_first < functions:
        steps.append(late := _draw_function(draw, added, may_replace=True))
        rows[late.name] = None
        materialize(late.name)
    if draw.chance(0.3):
        materialize(draw.choice(list(rows)))
    return WeightsCase(tuple(steps))


def draw_model_case(draw: Draw, functions: int) -> WeightsCase:
    steps: list[Step] = []
    models: dict[str, Rows] = {}
    consts: list[Const] = []
    for index in range(functions):
        own = _draw_consts(draw, consts)
        consts += own
        steps.append(Convert(f"m{index}", own, draw.weighted((18, 17, 16), (4, 1, 1))))
        models[f"m{index}"] = {"main": None}
    for _ in range(draw.integer(1, 3)):
        result = f"m{len(models)}"
        if draw.chance(0.35):
            parts: dict[str, Part] = {}
            for _ in range(draw.integer(1, 3)):
                parts[_draw_function_name(draw, list(parts))] = _draw_part(draw, models)
            steps.append(SaveMultifunction(result, parts))
            models[result] = {name: models[p.model][p.function] for name, p in parts.items()}
        else:
            source = _draw_part(draw, models)
            rows = _draw_rows(draw, source.function, models[source.model])
            steps.append(MaterializeModel(result, source, rows, reopen=draw.chance(0.3)))
            models[result] = models[source.model] | rows
    return WeightsCase(tuple(steps))


def _draw_part(draw: Draw, models: dict[str, Rows]) -> Part:
    model = draw.choice(list(models)) if draw.chance(0.6) else list(models)[-1]
    return Part(model, draw.choice(list(models[model])))


def _draw_rows(draw: Draw, source: str, rows: Rows) -> dict[str, int]:
    new: dict[str, int] = {}
    for _ in range(draw.weighted((1, 2, 3), (5, 3, 1))):
        overrides = draw.chance(0.25)
        name = draw.choice((source, *rows)) if overrides else draw_mil_name(draw, [*rows, *new])
        new[name] = rows[source] or draw.integer(1, MAX_ROWS)
    return new


def _draw_function_name(draw: Draw, taken: list[str]) -> str:
    return draw_mil_name(draw, taken, elsewhere=["main"])


def _draw_function(draw: Draw, earlier: list[AddFunction], *, may_replace: bool) -> AddFunction:
    taken = [function.name for function in earlier]
    consts = _draw_consts(draw, [const for function in earlier for const in function.consts])
    if may_replace and draw.chance(0.5):
        return AddFunction(draw.choice(taken), consts)
    splits = [
        (name, const_name)
        for function in earlier
        for const in function.consts
        for name, const_name in other_splits(function.name, const.name)
        if name not in taken and all(const_name != other.name for other in consts[1:])
    ]
    if splits and draw.chance(0.3):
        name, const_name = draw.choice(splits)
        return AddFunction(name, (replace(consts[0], name=const_name), *consts[1:]))
    return AddFunction(_draw_function_name(draw, taken), consts)


def _draw_consts(draw: Draw, elsewhere: list[Const]) -> tuple[Const, ...]:
    consts: list[Const] = []
    for _ in range(draw.weighted((1, 2, 3), (4, 3, 1))):
        name = draw_mil_name(draw, [c.name for c in consts], [c.name for c in elsewhere])
        consts.append(_draw_const(draw, name, [*elsewhere, *consts]))
    return tuple(consts)


def _draw_const(draw: Draw, name: str, earlier: list[Const]) -> Const:
    dtype = draw.weighted(get_args(Dtype), (4, 4, 1, 1, 1))
    fresh = Const(name, dtype, draw.weighted(_SHAPES, _SHAPE_WEIGHTS), draw.integer(0, 9))
    if not earlier or not draw.chance(0.6):
        return fresh
    twin = replace(draw.choice(earlier), name=name)
    relatives = (
        twin,
        replace(twin, start=fresh.start),
        replace(twin, bump=1 - twin.bump),
        replace(twin, dtype=fresh.dtype),
        replace(twin, shape=twin.shape[::-1]),
    )
    return draw.weighted(relatives, (4, 3, 2, 1, 1))
