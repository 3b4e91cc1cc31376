"""Turning away from known causes, for families whose cases are cheap to draw again."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from parityfuzz.cases.plan import Plan
from parityfuzz.strategies.draw import Draw

C = TypeVar("C")

_ATTEMPTS = 8
_LET_THROUGH = 0.15  # a known cause's trigger may also hold a worse, unknown one


def steer(
    draw: Draw,
    recipe: Callable[[Draw], C],
    facts: Callable[[C], frozenset[str]],
    plan: Plan,
    steered: Counter[tuple[str, ...]],
) -> C:
    """A case of `recipe` that most likely holds no trigger of `plan.avoid`."""
    case = recipe(draw)
    if not plan.avoid or draw.chance(_LET_THROUGH):
        return case
    for _ in range(_ATTEMPTS):
        held = facts(case)
        known = [trigger for trigger in plan.avoid if trigger and held.issuperset(trigger)]
        if not known:
            break
        steered.update(known)
        case = recipe(draw)
    return case
