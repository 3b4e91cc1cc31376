"""Small graphs of a known bug's ops. Bugs cluster, and steering would starve such a place."""

import contextlib
import itertools
from collections import Counter

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.plan import Focus, Odds, Plan, Visited
from parityfuzz.ops.dtypes import DTYPES
from parityfuzz.ops.facts import FEATURE_FACT
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.focus import grow_focused
from parityfuzz.strategies.graph.knobs import knobs_of
from parityfuzz.strategies.graph.recipe import RECIPES

_SHARE = 0.2  # of the cases
_CONDITIONS = {*DTYPES, "high_rank", "empty", "boundary", "layouts", "non_finite", "many_consts"}
_UNUSUAL_SHARE = 0.75  # of the visits, which then have one of those conditions


def grow_visit(draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> Builder | None:
    """None for the other cases of the batch. A user who names ops or dtypes gets no visits."""
    visits = [one for one in plan.visits if _features(one) == {*plan.features}]
    if not visits or plan.focus.ops or plan.focus.dtypes or not draw.chance(_SHARE):
        return None
    visited, knobs = draw.choice(visits), knobs_of(plan)
    names = [op for op in visited.ops if op in RECIPES and knobs.allows(op)]
    if not names:
        return None
    conditions = {name: share for name, share in knobs.flavours if name in _CONDITIONS and share}
    flavours = {}
    if conditions and draw.chance(_UNUSUAL_SHARE):
        flavours[draw.weighted(list(conditions), list(conditions.values()))] = 1.0
    odds = replace(plan.odds, recipes={}) | _leaning(visited, names) | Odds(flavours=flavours)
    size = plan.size or len(names) + draw.chance(0.3)
    visit = Plan(size, odds, focus=Focus(tuple(names[-1:])), features=plan.features)
    with contextlib.suppress(BadInputError):  # these ops may not take that condition
        return grow_focused(draw, visit, steered)
    return None


def _features(visited: Visited) -> set[str]:
    named = (fact for fact in visited.trigger if fact.startswith(FEATURE_FACT))
    return {fact.removeprefix(FEATURE_FACT) for fact in named}


def _leaning(visited: Visited, names: list[str]) -> Odds:
    """The attributes that its trigger names are set half of the time: inside it, and beside it."""
    named = (fact.partition(": ")[0] for fact in visited.trigger if fact.startswith("."))
    return Odds(
        recipes=dict.fromkeys(names, 1.0),
        followers={producer: {consumer: 0.8} for producer, consumer in itertools.pairwise(names)},
        attributes={names[-1]: {topic[1:]: 0.5 for topic in named}},
    )
