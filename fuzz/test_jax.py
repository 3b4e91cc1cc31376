"""A graph means the same in JAX, compiled by XLA, as it does in torch."""

from collections import Counter

from hypothesis import given, settings

from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.pytest_plugin import repeatable, share
from parityfuzz.strategies.graph import draw_graph

ARRAY_CODE = Plan(5, Odds(recipes={"update from itself": 1.0, "spaced window": 1.0}))
OPTIONS = {
    "spelling": ("numpy", "lax"),
    "transform": ("vmap", "vmap_first_input", "vmap_last_axis", "scan", "fori_loop"),
    "donate": (False, True),
}


def transformed(draw):
    options = {name: draw.choice(values) for name, values in OPTIONS.items()}
    return replace(draw_graph(draw, ARRAY_CODE, Counter()), options=options)


@settings(max_examples=share(0.2))
@given(case=repeatable(lambda draw: draw_graph(draw, Plan(size=4), Counter()), count=15))
def test_jax_agrees_with_torch(holds, case):
    holds("xla", case)


@settings(max_examples=share(0.05))
@given(case=repeatable(transformed, count=6))
def test_updates_and_windows_are_right_under_transformations(holds, case):
    holds("xla", case)
