"""The MIL program that coremltools saves computes what the torch graph computes."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from parityfuzz.cases.plan import DYNAMIC_STATE, STATE, Odds, Plan, features_in
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph


@settings(max_examples=share(0.05))
@given(case=repeatable(lambda draw: draw_graph(draw, Plan(size=2), Counter()), count=4))
def test_conversion_keeps_the_meaning(holds, case):
    holds("coreml", case)


@pytest.mark.parametrize("features", [STATE, DYNAMIC_STATE])
@settings(max_examples=share(0.04))
@given(data=st.data())
def test_a_traced_state_keeps_its_meaning(holds, features, data):
    plan = Plan(6, Odds(recipes={"cache": 1.0, "history": 1.0}), features=features_in(features))
    case = data.draw(repeatable(lambda draw: draw_graph(draw, plan, Counter()), count=4))
    holds("coreml", replace(case, options={"frontend": "trace", "deployment": "iOS18"}))
