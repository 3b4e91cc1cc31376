"""The dtypes that come on request, the ops that write by another's recipe, and the samples."""

import subprocess
import sys
from collections import Counter

import pytest
import torch

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.plan import Focus, Odds, Plan
from parityfuzz.cases.verdict import Traits
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.ops.uncommon.sampled import SAMPLES
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.targets.graph_runs import EVERY_DTYPE

ON_REQUEST = {torch.float64, torch.int16, torch.complex64}
EAGER = {"+float64": 0.5, "+int16": 0.5, "+complex64": 0.5, "+int8": 0.5, "+uint8": 0.5}


def graphs(plan, count=60):
    return [FAMILY.draw(RandomDraw(seed), plan, Counter()) for seed in range(count)]


def dtypes_in(plan, count=60):
    return {x.dtype for graph in graphs(plan, count) for x in aten.run_eagerly(graph).values()}


def test_a_target_that_does_not_ask_gets_no_new_dtype_whatever_the_plan():
    planned = FAMILY.plan(RandomDraw(0), Feedback(), 6).odds | Odds.parse(EAGER)
    assert not dtypes_in(Plan(6, planned | Odds.parse(Traits().weights))) & ON_REQUEST
    assert dtypes_in(Plan(6, planned | Odds.parse(EVERY_DTYPE))) >= ON_REQUEST


@pytest.mark.parametrize(
    ("focus", "dtype"),
    [
        (Focus(dtypes=("float64",)), torch.float64),
        (Focus(dtypes=("int16",)), torch.int16),
        (Focus(dtypes=("complex64",)), torch.complex64),
        (Focus(ops=("fft_rfft",)), torch.complex64),
        (Focus(ops=("fft_rfft",), dtypes=("float32",)), torch.complex64),
    ],
)
def test_a_user_may_ask_for_one_by_dtype_or_by_op(focus, dtype):
    assert dtypes_in(Plan(3, focus=focus), 8) & ON_REQUEST == {dtype}


@pytest.mark.parametrize("name", ["index_add_", "scatter_", "masked_scatter_", "div_", "exp_"])
def test_an_op_in_place_writes_what_its_pure_form_gives(name):
    odds = Odds(recipes={name: 1.0}, flavours={"writes": 1.0}, closed=True)
    for graph in graphs(Plan(1, odds), 8):
        (node,), before = graph.nodes, aten.leaf_tensors(graph)
        arguments = {key: aten.from_argument(a, before) for key, a in node.args.items()}
        (pure,) = aten.call(node.op.replace("_.", "."), arguments)
        assert node.name == name
        written = aten.run_eagerly(graph)[node.args["self"].id]
        torch.testing.assert_close(written, pure, equal_nan=True)


def test_the_ops_of_a_plain_graph_are_seldom_from_the_tail():
    tail = {name for name, recipe in RECIPES.items() if recipe.flavour == "uncommon"}
    having = [bool(tail.intersection(FAMILY.ops(graph))) for graph in graphs(Plan(6), 300)]
    assert 10 < sum(having) < 45


def test_torch_takes_every_sample_on_drawn_values(monkeypatch):
    for name, samples in list(SAMPLES.items()):
        odds = Odds(recipes={name: 1.0}, flavours={"uncommon": 1.0, "high_rank": 1.0})
        for sample in samples:
            monkeypatch.setitem(SAMPLES, name, [sample])
            try:
                graphs(Plan(1, odds), 1)
            except BadInputError:
                pytest.fail(f"no graph has {name} as in {sample}")


@pytest.mark.slow
def test_drawing_never_loads_torchs_samples():
    code = "import sys, parityfuzz.strategies.graph; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"uncommon.sampled" in loaded
    assert b"common_methods_invocations" not in loaded
