"""A graph with dynamic shapes, state, gradients or aliasing keeps its meaning when compiled."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parityfuzz.cases.plan import (
    ALIASING,
    DYNAMIC,
    DYNAMIC_GRADIENTS,
    DYNAMIC_STATE,
    GRADIENTS,
    STATE,
    Plan,
    features_in,
)
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph


def small_graphs(feature):
    return repeatable(
        lambda draw: draw_graph(draw, Plan(4, features=features_in(feature)), Counter()), count=4
    )


@pytest.mark.parametrize("feature", [DYNAMIC, STATE, GRADIENTS, ALIASING])
@settings(max_examples=share(0.05))
@given(data=st.data())
def test_dynamo_and_autograd_keep_a_feature(holds, feature, data):
    holds("aot-eager", data.draw(small_graphs(feature)))


@pytest.mark.parametrize("pair", [DYNAMIC_STATE, DYNAMIC_GRADIENTS])
@settings(max_examples=share(0.02))
@given(data=st.data())
def test_dynamo_and_autograd_keep_two_features(holds, pair, data):
    holds("aot-eager", data.draw(small_graphs(pair)))
