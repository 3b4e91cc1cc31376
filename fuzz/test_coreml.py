"""The MIL program that coremltools saves computes what the torch graph computes."""

from collections import Counter

from hypothesis import given, settings

from parityfuzz.cases.plan import Plan
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph


@settings(max_examples=share(0.05))
@given(case=repeatable(lambda draw: draw_graph(draw, Plan(size=2), Counter()), count=4))
def test_conversion_keeps_the_meaning(holds, case):
    holds("coreml", case)
