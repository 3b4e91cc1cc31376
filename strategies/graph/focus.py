"""Graphs that each have one of the ops, and one of the dtypes, that the user asked for."""

from collections import Counter

from msgspec.structs import replace

from parityfuzz.cases.plan import FEATURES, Focus, Odds, OutOfReachError, Plan
from parityfuzz.ops.dtypes import ALL_DTYPES
from parityfuzz.strategies.draw import Draw, RandomDraw
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.generate import grow
from parityfuzz.strategies.graph.knobs import FLAVOURS
from parityfuzz.strategies.graph.recipe import RECIPES

_WANTED_SHARE = 0.3  # of a graph's steps
_STEERED_TRIES, _TRIES = 20, 300

_latest: list[tuple[Plan, Plan]] = []


def grow_focused(draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> Builder:
    focus = plan.focus
    if not focus.ops and not focus.dtypes:
        return grow(draw, plan, steered)
    if not _latest or _latest[0][0] is not plan:
        _latest[:] = [(plan, _leaning(plan))]
    plan = _latest[0][1]
    for attempt in range(_TRIES):
        if attempt == _STEERED_TRIES:  # all that is wanted lies under a known trigger
            plan = replace(plan, avoid=())
        graph = grow(draw, plan, steered)
        if _has(graph, focus):
            return graph
        draw = RandomDraw(graph.draw.seed())  # libFuzzer's input may be used up
    wanted = " at ".join(" or ".join(names) for names in (focus.ops, focus.dtypes) if names)
    lacking = {RECIPES[op].flavour for op in focus.ops}.intersection(FEATURES) - {*plan.features}
    remedy = f"add --feature {min(lacking)}" if lacking else "ask for other ops or dtypes"
    raise OutOfReachError(f"no graph of this target has {wanted}: {remedy}")


def _has(graph: Builder, focus: Focus) -> bool:
    """Whether a wanted op takes or gives a wanted dtype."""
    dtypes = {leaf.id: leaf.value.dtype for leaf in graph.leaves.values()}
    dtypes |= {value.id: value.dtype for value in graph.results}
    return any(
        not focus.dtypes
        or any(dtypes[name] in focus.dtypes for name in (*node.operands(), *node.results))
        for node in graph.nodes
        if not focus.ops or node.name in focus.ops
    )


def _leaning(plan: Plan) -> Plan:
    """With odds under which most graphs have what is wanted."""
    ops, dtypes, odds = plan.focus.ops, plan.focus.dtypes, plan.odds
    recipes = odds.recipes or {name: recipe.weight for name, recipe in RECIPES.items()}
    flavours = {RECIPES[op].flavour: 0.7 for op in ops if RECIPES[op].flavour}
    if ops:
        others = sum(weight for name, weight in recipes.items() if name not in ops) or 1.0
        recipes = recipes | dict.fromkeys(
            ops, others * _WANTED_SHARE / (1 - _WANTED_SHARE) / len(ops)
        )
    if dtypes:
        shares = {name: (name in dtypes) / len(dtypes) for name in ALL_DTYPES if name in FLAVOURS}
        flavours = shares | flavours
    # A wanted op stays wanted, however often the target has refused it.
    shunned = {name: share for name, share in odds.shunned.items() if name not in ops}
    wanted = Odds(
        recipes=recipes,
        flavours=flavours,
        dtypes={name: name in dtypes for name in ALL_DTYPES} if dtypes else {},
    )
    return replace(plan, odds=replace(odds, shunned=shunned) | wanted)
