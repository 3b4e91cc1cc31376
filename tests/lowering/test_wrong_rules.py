"""With each known mistake put back, the fuzzer finds it. No case is written for any of them."""

import contextlib
import functools
from collections import Counter
from pathlib import Path

import pytest

from parityfuzz import lowering
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import all_nodes
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.cases.verdict import Failure
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.session import Session
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.catalog import find_target
from parityfuzz.targets.ggml.target import Ggml
from tests.lowering.wrong_rules import FAULTS

BUDGET = 20_000  # cases; the search stops at the first failure


@functools.cache
def drawn(index):
    return FAMILY.draw(RandomDraw(index), Plan(), Counter())


def fails(case):
    try:
        [observation] = Ggml().run_packed([case])
    except lowering.LoweringError:
        return True
    if isinstance(observation, UnsupportedError):
        return False
    return bool(FAMILY.judge(case, observation, Ggml.traits).failures)


def shows(case):
    """An error in Python is not enough, since a patch that no longer fits would give one too."""
    with contextlib.suppress(AssertionError, ValueError):
        return fails(case)


def could_show(fault, case):
    """Only saves time: every fault faces the same stream of graphs."""
    if not fault.ops:
        return any(len(leaf.name) > 20 or not leaf.name.isalnum() for leaf in case.consts)
    return any(node.name in fault.ops.split() for node in all_nodes(case.nodes))


@pytest.mark.parametrize("name", FAULTS)
def test_the_fuzzer_finds(name, monkeypatch):
    fault = FAULTS[name]
    with monkeypatch.context() as patch:
        fault.plant(patch)
        cases = (case for case in map(drawn, range(BUDGET)) if could_show(fault, case))
        found = next((case for case in cases if shows(case)), None)
    assert found is not None
    assert not fails(found), "it fails without the fault too"


def test_the_fuzzer_finds_a_fixed_arena():
    factory = f"{Path(__file__).with_name('wrong_rules.py')}:FixedArena"
    recipes = {"add": 1.0, "softmax": 1.0, "layer_norm": 3.0}
    plan = Plan(500, Odds(recipes=recipes, variant_share=0.0))  # one rare form would be refused
    cases = (FAMILY.draw(RandomDraw(seed), plan, Counter()) for seed in range(10))
    with Session(replace(find_target("ggml"), factory=factory)) as session:
        seen = (session.observe(case, fresh=False) for case in cases)  # a crash needs no oracle
        failure = next(one for one in seen if isinstance(one, Failure))
    assert (failure.kind, failure.stage) == ("crash", "load")
