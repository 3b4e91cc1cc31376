from collections import Counter

import pytest

from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.ops.facts import whole_graph_facts
from parityfuzz.ops.situations import situations
from parityfuzz.ops.table import computed_by
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.generate import grow
from parityfuzz.strategies.graph.triggers import Triggers


@pytest.mark.parametrize("features", [(), ("quantized",)])
def test_steering_finds_each_fact_that_triage_finds_and_no_other(features):
    """A trigger comes from triage, and steering looks for each kind of fact in one place only."""
    plan = Plan(4, Odds(flavours={"writes": 0, "cond": 0}), (("op: none",),), features=features)
    for seed in range(10):
        builder = grow(RandomDraw(seed), plan, Counter())
        graph = builder.finish()
        found = situations(graph)
        shared = {*whole_graph_facts(graph)}
        every = {
            fact for one in found for fact in one.facts if fact.split("from ")[-1] not in shared
        }
        triggers = Triggers((fact,) for fact in every)
        for node, facts in found:
            steered = {
                fact
                for (fact,), (clause,) in triggers.of(computed_by(node))
                if builder.steering._holds(node, *clause)
            }
            assert steered == facts & every
