"""What the engine relies on in the sidecar, runner, kernel and tensorfile families."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from msgspec.structs import replace

from parityfuzz import strategies
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.kernel import KernelCase
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.runner import Map, Monitor, RunnerCase, Simulation
from parityfuzz.cases.sidecar import Layer, Model, SidecarCase
from parityfuzz.cases.tensorfile import Tensor, TensorFileCase
from parityfuzz.families import kernel, runner, sidecar, tensorfile
from parityfuzz.families.base import Feedback
from parityfuzz.store import codec
from parityfuzz.strategies.draw import RandomDraw

FAMILIES = pytest.mark.parametrize(
    "family",
    [sidecar.FAMILY, runner.FAMILY, kernel.FAMILY, tensorfile.FAMILY],
    ids=lambda family: type(family).__name__,
)


def drawn(family, count, plan=None, steered=None):
    steered = Counter() if steered is None else steered
    return [family.draw(RandomDraw(seed), plan or Plan(), steered) for seed in range(count)]


@FAMILIES
def test_drawn_cases_are_valid_reach_every_op_and_survive_storage(family):
    cases = drawn(family, 600)
    for case in cases:
        family.validate(case)
    assert {op for case in cases for op in family.ops(case)} == set(family.all_ops)
    for case in cases[:60]:
        assert codec.decode_case(family.case_type, *codec.encode_case(case)) == case
        assert family.describe(case)


@FAMILIES
def test_shrinking_stays_valid_and_ends_whichever_path_it_takes(family):
    draw = RandomDraw(0)
    for case in drawn(family, 60):
        for _ in range(300):
            if not (simpler := list(family.shrinks(case))):
                break
            case = draw.choice(simpler)
            family.validate(case)
        else:
            pytest.fail(f"no end to shrinking {case}")


@FAMILIES
def test_a_known_trigger_becomes_rare_but_not_impossible(family):
    facts = Counter(fact for case in drawn(family, 400) for fact in family.facts(case))
    fact, before = next(item for item in facts.most_common() if item[1] < 200)
    steered = Counter()
    cases = drawn(family, 400, Plan(avoid=((fact,),)), steered)
    assert 0 < sum(fact in family.facts(case) for case in cases) < before / 3
    assert set(steered) == {(fact,)}


def test_a_sidecar_batch_keeps_one_model_and_drops_accidents_that_cannot_happen():
    feedback = Feedback(compared=Counter(cut=100), refused=Counter(lacks_weight=3))
    cases = drawn(sidecar.FAMILY, 200, sidecar.FAMILY.plan(RandomDraw(0), feedback, None))
    assert len({case.model for case in cases if case.model.layers}) == 1
    assert "lacks_weight" not in {case.accident for case in cases}


FLOATS = Array("float32", (2,), bytes(8))
SIMULATION = Simulation("DSRunner")


@pytest.mark.parametrize(
    ("family", "case"),
    [
        (sidecar, SidecarCase(Model((Layer(width=10**9),)), "cut")),
        (sidecar, SidecarCase(Model(()), "cut")),
        (runner, RunnerCase(Map("process_pool", parallel=10_000))),
        (runner, RunnerCase(replace(SIMULATION, runs=(10**9,)))),
        (runner, RunnerCase(replace(SIMULATION, dt=float("nan")))),
        (runner, RunnerCase(replace(SIMULATION, monitors=(Monitor("V; print()"),)))),
        (kernel, KernelCase("print()", (1,))),
        (kernel, KernelCase("clone", (0,))),
        (kernel, KernelCase("matmul", (1, 1), sizes=(8192, 8192, 8192))),
        (tensorfile, TensorFileCase((), writer="print()")),
        (tensorfile, TensorFileCase((Tensor("a", FLOATS), Tensor("a", FLOATS)))),
        (tensorfile, TensorFileCase((Tensor("a", Array("float32", (3,), bytes(8))),))),
    ],
)
def test_a_malformed_or_vast_stored_case_is_refused(family, case):
    with pytest.raises(BadInputError):
        family.FAMILY.validate(case)


@pytest.mark.parametrize(
    ("family", "strategy"),
    [
        (sidecar, strategies.sidecar_accidents(max_layers=2, accidents=["cut"])),
        (runner, strategies.runner_calls("DSRunner", "process_pool")),
        (kernel, strategies.misaligned_kernels(dtypes=["int16", "bfloat16"])),
        (tensorfile, strategies.tensor_files(max_tensors=2)),
    ],
)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(data=st.data())
def test_the_public_strategies_give_valid_cases(family, strategy, data):
    family.FAMILY.validate(data.draw(strategy))


@pytest.mark.parametrize(
    "make",
    [
        lambda: strategies.sidecar_accidents(max_layers=0),
        lambda: strategies.sidecar_accidents(accidents=["flood"]),
        lambda: strategies.runner_calls("Runner"),
        lambda: strategies.misaligned_kernels(dtypes=[]),
        lambda: strategies.tensor_files(max_tensors=0),
    ],
)
def test_the_public_strategies_check_their_arguments_at_once(make):
    with pytest.raises(InvalidArgument):
        make()
