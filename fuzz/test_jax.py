"""A graph means the same in JAX, compiled by XLA, as it does in torch."""

from collections import Counter

from hypothesis import given, settings

from parityfuzz.cases.plan import Plan
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph


@settings(max_examples=share(0.2))
@given(case=repeatable(lambda draw: draw_graph(draw, Plan(size=4), Counter()), count=15))
def test_jax_agrees_with_torch(holds, case):
    holds("xla", case)
