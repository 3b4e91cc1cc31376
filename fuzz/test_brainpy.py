"""BrainPy's maps and runners agree with a plain loop, and leave their arguments alone."""

from hypothesis import given, settings

from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.runner import draw_call


@settings(max_examples=share(0.2))
@given(case=repeatable(draw_call, count=10))
def test_maps_and_runners_agree_with_a_loop(holds, case):
    holds("brainpy", case)
