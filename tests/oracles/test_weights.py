"""The weights family finds each kind of fault, reduces it, and writes a true reproducer."""

import functools
import tempfile
from collections import Counter

import pytest
from coremltools.converters.mil.mil.passes.defs.symbol_transform import (
    materialize_symbolic_shape_program as stock_pass,
)
from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.weights import (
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
from parityfuzz.families.weights import FAMILY
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.weights import draw_program_case
from parityfuzz.targets.materializer.target import Materializer, StockMaterializer

pytestmark = pytest.mark.filterwarnings("ignore:Some dimensions in the input shape are unknown")

COLLISION = "different weights share a weight_id"
W = Const("w", "float16", (10,))
MAIN = Part("m0", "main")


def consts(function):
    return function.find_ops(op_type="const")


class IdFromFunctionAndName(stock_pass):
    """The scheme of apple/coremltools pull request 2828."""

    def apply(self, prog):
        for op in consts(prog.functions[self.source_function_name]):
            if op.weight_id is None:
                op.weight_id = f"const_{self.source_function_name}_{op.name}_weight_id"
        super().apply(prog)


class SharesNothing(stock_pass):
    def apply(self, prog):
        super().apply(prog)
        for op in (op for function in prog.functions.values() for op in consts(function)):
            op._weight_id = None


def with_pass(materialize):
    target = StockMaterializer()
    target.scope["materialize_symbolic_shape_program"] = materialize
    return target


def failure_of(target, case):
    verdict = FAMILY.judge(case, target.run(case), target.traits)
    assert verdict.compared
    return next(iter(verdict.failures), None)


def first_collision(target, wanted=lambda case: True):
    """Drawn and then reduced."""

    @functools.cache
    def collides(key):
        failure = failure_of(target, cases[key])
        return failure if failure and failure.symptom == COLLISION else None

    def still_fails(case):
        cases[repr(case)] = case
        return collides(repr(case))

    cases = {}
    drawn = (draw_program_case(RandomDraw(seed), 2) for seed in range(300))
    case = next(filter(still_fails, filter(wanted, drawn)))
    return FAMILY.reduce(case, still_fails(case), still_fails)


def functions(case):
    return [step for step in case.steps if isinstance(step, AddFunction)]


def run_repro(target, case, failure):
    source = FAMILY.repro(case, failure, target.traits, target.repro(case))["repro.py"].decode()
    assert ("parityfuzz" in source) == isinstance(target, Materializer)
    exec(source, {})


def two_functions(first, second):
    steps = AddFunction("f", (first,)), AddFunction("g", (second,))
    return WeightsCase((*steps, Materialize("f", {"f": 1}), Materialize("g", {"g": 1})))


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_the_stock_collision_is_found_and_reduced_to_two_functions_with_one_const_each():
    case = first_collision(StockMaterializer())
    assert [[(c.name, c.size) for c in f.consts] for f in functions(case)] == [[("w", 10)]] * 2


@pytest.mark.parametrize("name_is_reused", [False, True])
def test_ids_from_function_and_name_collide_too(name_is_reused):
    def wanted(case):
        return (len({function.name for function in functions(case)}) == 1) == name_is_reused

    case = first_collision(with_pass(IdFromFunctionAndName), wanted)
    first, second = functions(case)
    assert f"{first.name}_{first.consts[0].name}" == f"{second.name}_{second.consts[0].name}"
    assert failure_of(Materializer(), case) is None
    assert (failure_of(StockMaterializer(), case) is not None) == name_is_reused


@pytest.mark.parametrize("change", [{"start": 1}, {"shape": (11,)}, {"dtype": "int8"}])
def test_every_effect_of_a_collision_is_one_cause(change):
    case = two_functions(W, replace(W, **change))
    failure = failure_of(StockMaterializer(), case)
    assert failure.signature == ("mismatch", "reload", COLLISION)
    with pytest.raises((AssertionError, ValueError, RuntimeError)):
        run_repro(StockMaterializer(), case, failure)
    run_repro(Materializer(), case, failure)


def test_equal_ids_that_do_no_harm_are_no_finding():
    small = replace(W, shape=(9,))
    assert failure_of(StockMaterializer(), two_functions(small, replace(small, start=1))) is None
    assert failure_of(StockMaterializer(), two_functions(W, W)) is None


@pytest.mark.parametrize(("deduplicate", "clause"), [((), "sharing"), ((Deduplicate(),), "ids")])
def test_a_fix_that_ends_sharing_is_caught(deduplicate, clause):
    added = AddFunction("f", (W,)), AddFunction("g", (W,))
    case = WeightsCase((*added, *deduplicate, Materialize("f", {"h": 2})))
    failure = failure_of(with_pass(SharesNothing), case)
    assert failure.detail["clause"] == clause
    run_repro(Materializer(), case, failure)


def merged(*names):
    return Convert("m0", (W,)), SaveMultifunction("m1", dict.fromkeys(names, MAIN))


STOCK_FAULTS = {
    "precision": (
        Convert("m0", (replace(W, dtype="float32"),)),
        MaterializeModel("m1", MAIN, {"main": 1}),
    ),
    "exists": (
        Convert("m0", (W,)),
        MaterializeModel("m1", MAIN, {"f": 1}),
        MaterializeModel("m2", MAIN, {"g": 2}),
    ),
    "range": (Convert("m0", (W,)), MaterializeModel("m1", MAIN, {"f": 1}, reopen=True)),
    "default": (*merged("f"), MaterializeModel("m2", Part("m1", "f"), {"f": 1})),
}


@pytest.mark.parametrize("clause", STOCK_FAULTS)
def test_a_reproducer_fails_on_the_stock_call_and_passes_on_ours(clause):
    case = WeightsCase(STOCK_FAULTS[clause])
    failure = failure_of(StockMaterializer(), case)
    assert failure.detail["clause"] == clause
    with pytest.raises((AssertionError, ValueError)):
        run_repro(StockMaterializer(), case, failure)
    run_repro(Materializer(), case, failure)


def test_drawn_cases_are_valid_and_take_every_step():
    cases = [FAMILY.draw(RandomDraw(seed), Plan(), Counter()) for seed in range(500)]
    for case in cases:
        FAMILY.validate(case)
    assert {op for case in cases for op in FAMILY.ops(case)} == set(FAMILY.all_ops)


def test_drawing_turns_away_from_a_known_cause():
    known, steered = ("a const name in two functions",), Counter()

    def count(plan):
        cases = (FAMILY.draw(RandomDraw(seed), plan, steered) for seed in range(200))
        return sum(known[0] in FAMILY.facts(case) for case in cases)

    assert 0 < count(Plan(avoid=(known,))) < count(Plan()) < steered[known] * 2


@pytest.mark.parametrize(
    "steps",
    [
        (),
        (Materialize("f", {"g": 1}),),
        (AddFunction("f", (W,)), Convert("m0", (W,))),
        (Convert("m0 = print(1); m1", (W,)),),
        (AddFunction("f", (replace(W, shape=(10**9,)),)),),
    ],
)
def test_a_malformed_case_is_refused(steps):
    with pytest.raises(BadInputError):
        FAMILY.validate(WeightsCase(steps))
