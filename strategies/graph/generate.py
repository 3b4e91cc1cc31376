"""The loop that grows a graph, one recipe at a time."""

import contextlib
import functools
import math
import warnings
from collections import Counter
from collections.abc import Sequence

import torch
from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import QUANTIZED, OutOfReachError, Plan, name_of, stored_features
from parityfuzz.ops.aten import without_onednn
from parityfuzz.strategies.draw import Draw, RandomDraw
from parityfuzz.strategies.graph import features, ops, patterns  # noqa: F401  (registers the recipes)
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.features import quantized
from parityfuzz.strategies.graph.improvising import improvise
from parityfuzz.strategies.graph.knobs import Knobs, Table, knobs_of
from parityfuzz.strategies.graph.recipe import RECIPES, Recipe
from parityfuzz.strategies.graph.retrying import apply_around_triggers
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value

ALL_OPS = tuple(sorted(name for name, recipe in RECIPES.items() if recipe.is_op))

Step = tuple[Draw, Draw]  # one for the choice of recipe, and one for all that the recipe draws

_DRAWN_NODES = 24  # libFuzzer's inputs hold only so many choices: a PRNG makes the rest
_PATIENCE = 20  # recipes in a row that add nothing
_LARGE_OPS = 4  # each costs the oracle as much as a whole graph of small tensors
_TRIES_FOR_A_FEATURE = 200
_OPENING_SHARE = 0.7
_UNFIT = contextlib.suppress(UnfitError)


def draw_graph(draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> Graph:
    """A valid graph that depends on nothing but `draw` and `plan`."""
    return grow(draw, plan, steered).finish()


def grow(
    draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]], steps: Sequence[Step] = ()
) -> Builder:
    """`steps` gives the first nodes choices of their own, so that one can go and the rest stay."""
    _spend_performance_warnings()
    for _ in range(_TRIES_FOR_A_FEATURE):
        with without_onednn(), _UNFIT:
            with torch._C._InferenceMode(True):
                builder = _grown(draw, plan, steered, steps)
            builder.finish()
            return builder
        draw, steps = RandomDraw(builder.draw.seed()), ()
    wanted = name_of(plan.features)
    raise OutOfReachError(f"no graph of these ops and dtypes has the feature {wanted}")


def _grown(
    draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]], steps: Sequence[Step]
) -> Builder:
    kind = BUILDERS.get(name_of(stored_features(plan.features)), Builder)
    knobs = knobs_of(plan if kind is Builder else replace(plan, odds=plan.odds | kind.odds))
    g = kind(draw, knobs, plan.size or 0, steered)
    g.size = g.size or _draw_size(draw, knobs, "long" in g.flavours)
    if "large" in g.flavours and not plan.size:
        g.size = min(g.size, _LARGE_OPS)
    stuck, table = 0, knobs.table(g.flavours)
    if (shares := knobs.plan.odds.improvised) and draw.chance(sum(shares.values())):
        improvise(g, draw.weighted(list(shares), list(shares.values())))
    while g.room:
        count, chooser = len(g.nodes), g.draw
        if count < len(steps) and stuck < 3:
            chooser, g.draw = steps[count]
        elif (count >= _DRAWN_NODES or stuck >= 3) and type(g.draw) is not RandomDraw:
            chooser = g.draw = g.steering.draw = RandomDraw(g.draw.seed())
        recipe, x = _next_step(g, chooser, table)
        if not plan.size and 2 < recipe.nodes <= knobs.usual_ops:
            whole = max(g.size, count + recipe.nodes + 2)  # room for a pattern to finish
            g.size = min(whole, knobs.max_ops)
        if recipe.nodes <= g.room or stuck > _PATIENCE:
            with _UNFIT:
                made = len(g.results)
                g.varied = recipe.name if _is_varied(g, recipe) else ""
                apply_around_triggers(g, recipe.name, x)
                if not recipe.is_op:
                    _read_inside(g, g.results[made:-1])
        stuck = stuck + 1 if len(g.nodes) == count else 0
        g.steering.yields = stuck > _PATIENCE
        if stuck > 50 * _PATIENCE:
            raise BadInputError("no graph can be made of these ops at these dtypes and ranks")
    return g


def _is_varied(g: Builder, recipe: Recipe) -> bool:
    """A write cannot be tried out, and a feature has rules of its own for new leaves."""
    may_be = recipe.is_op and recipe.flavour != "writes" and not g.knobs.plan.features
    return may_be and g.draw.chance(g.knobs.variant_share)


def _read_inside(g: Builder, intermediates: list[Value]) -> None:
    """A fusion must not swallow a value that has a second reader."""
    usable = [value for value in intermediates if value.shown is not False]
    if usable and g.draw.chance(0.3):
        g.focus = g.draw.choice(usable)


@functools.cache
def _spend_performance_warnings() -> None:
    """torch prints each of these once, and straight to stderr when called by an ATen name."""
    with warnings.catch_warnings(action="ignore"):
        torch.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2), padding="same")
        torch.searchsorted(torch.ones(4)[::2], torch.ones(4)[::2])
        torch.ones(1).index_reduce(0, torch.tensor([0]), torch.ones(1), "amax")
        torch.stft(torch.ones(4), 4, center=False, return_complex=True)
        torch.bucketize(torch.ones(4)[::2], torch.ones(1))


def _draw_size(draw: Draw, knobs: Knobs, long: bool) -> int:
    usual, most = knobs.usual_ops, knobs.max_ops
    if long and most > usual:
        return round(usual * math.pow(most / usual, draw.fraction()))
    return draw.integer(1, min(usual, most))


def _next_step(g: Builder, draw: Draw, table: Table) -> tuple[Recipe, Value | None]:
    """A recipe, and its operand where the step is about that operand."""
    if QUANTIZED in g.flavours and (recipe := quantized.next_recipe(g, draw)):
        return recipe, None
    if g.openings and not g.nodes and not g.knobs.closed and draw.chance(_OPENING_SHARE):
        return RECIPES[draw.choice(g.openings)], None
    drawn = draw.cumulative(*table)
    if g.nodes and g.pool:
        node, newest = g.nodes[-1], g.pool[-1]
        for follower, odds in g.knobs.followers.get(node.name, ()):
            if g.draw.chance(odds):
                return follower, newest
        if g.draw.chance(0.08) and node.name in RECIPES:
            recipe = RECIPES[node.name]
            if g.draw.chance(0.4):  # twice in a row, which optimisers merge
                return recipe, newest
            first = next(node.operands(), None)  # twice on one value, which they take for one
            return recipe, next((value for value in g.pool[-8:] if value.id == first), None)
    return drawn, None
