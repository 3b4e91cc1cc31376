from collections import Counter

import pytest

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import all_nodes
from parityfuzz.cases.plan import FEATURES, Focus, Odds, Plan, features_in
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import ALL_OPS
from parityfuzz.strategies.graph.focus import grow_focused
from parityfuzz.strategies.graph.recipe import RECIPES


def graphs(count, odds=None, avoid=(), feature="", **focus):
    plan = Plan(
        None, odds or Odds(max_ops=12), avoid, focus=Focus(**focus), features=features_in(feature)
    )
    return [grow_focused(RandomDraw(seed), plan, Counter()).finish() for seed in range(count)]


def names(graph):
    return {node.name for node in all_nodes(graph.nodes)}


@pytest.mark.slow
def test_each_op_can_be_asked_for():
    for op in ALL_OPS:
        feature = RECIPES[op].flavour if RECIPES[op].flavour in FEATURES else ""
        assert op in names(*graphs(1, feature=feature, ops=(op,)))


def test_an_op_of_a_feature_asks_for_that_feature():
    with pytest.raises(BadInputError, match="has nonzero: add --feature dynamic"):
        graphs(1, ops=("nonzero",))


def test_every_graph_has_a_wanted_op_among_others():
    wanted = ("conv2d", "bitwise_and", "add_")
    drawn = graphs(60, ops=wanted)
    assert all(names(graph).intersection(wanted) for graph in drawn)
    uses = Counter(name for graph in drawn for name in names(graph))
    assert len(uses) > 50 and min(uses[op] for op in wanted) > 8


def test_neither_a_refusal_nor_a_known_bug_steers_from_a_wanted_op():
    odds = Odds(recipes={"neg": 1}, shunned={"sin": 0.0})
    assert all("sin" in names(g) for g in graphs(5, odds, (("op: sin",),), ops=("sin",)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "bool"])
def test_leaves_have_the_wanted_dtype_or_are_an_index_or_a_mask(dtype):
    leaves = Counter(leaf.value.dtype for g in graphs(40, dtypes=(dtype,)) for leaf in g.leaves)
    assert leaves.most_common(1)[0][0] == dtype
    assert leaves.keys() <= {dtype, "int64", "int32", "bool"}


def test_an_op_that_takes_no_wanted_dtype_is_named():
    with pytest.raises(BadInputError, match="softmax at bool"):
        graphs(1, ops=("softmax",), dtypes=("bool",))
