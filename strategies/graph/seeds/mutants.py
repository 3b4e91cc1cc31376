"""A mutant is a seed with a few details changed, and at times with other ops around it."""

import contextlib
from collections import Counter
from collections.abc import Sequence

import torch

from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cases.plan import Plan, Seed
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import FLOATS
from parityfuzz.strategies.draw import Draw, RandomDraw
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.knobs import knobs_of
from parityfuzz.strategies.graph.patterns.steps import then
from parityfuzz.strategies.graph.seeds.details import DETAILS
from parityfuzz.strategies.graph.seeds.replay import Change, replay
from parityfuzz.strategies.graph.seeds.resizing import RESIZINGS, fitted
from parityfuzz.strategies.graph.seeds.sketch import MAX_NODES, Sketch, decode
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value

Steered = Counter[tuple[str, ...]]

_FLAVOURS = frozenset(("layouts", "rare_values", "exact", "float16", "bfloat16"))
_TRIES = 6
_CHANGES_TRIED = 5  # at one node, until one applies
_RESIZED, _SPLICED, _FOLLOWED, _INSIDE = 0.3, 0.06, 0.12, 0.65


def grow_mutant(draw: Draw, plan: Plan, steered: Steered) -> Builder | None:
    """Of one of the plan's seeds. None where the case is to be drawn afresh."""
    if not plan.seeds or plan.features or not draw.chance(plan.mutant_share):
        return None
    for _ in range(3):  # the target may refuse an op of the seed
        seed = draw.weighted(plan.seeds, [seed.weight for seed in plan.seeds])
        # A seed that has fired a pass has been tried as it is.
        count = draw.choice((1, 1, 1, 2, 2, 3) if seed.options is not None else (0, 0, 1, 1, 2))
        count *= plan.changes_seeds
        if (sketch := decode(seed.sketch)) and (
            mutant := mutated(RandomDraw(draw.seed()), plan, steered, sketch, count)
        ):
            return mutant
    if not plan.keeps_to_seeds:
        return None
    # A seed of the user's model runs as it is, unless the plan steers away from it.
    sketches = filter(None, (decode(seed.sketch) for seed in draw.shuffled(plan.seeds)))
    return next(filter(None, (mutated(draw, Plan(), steered, one, 0) for one in sketches)), None)


def mutated(draw: Draw, plan: Plan, steered: Steered, sketch: Sketch, count: int) -> Builder | None:
    """With `count` details changed. None where no try gives a graph that runs."""
    with aten.without_onednn(), torch.inference_mode():
        for _ in range(_TRIES):
            with contextlib.suppress(UnfitError, BadInputError, *aten.REJECTIONS):
                return _attempt(_builder(draw, plan, steered), sketch, count)
    return None


def _builder(draw: Draw, plan: Plan, steered: Steered) -> Builder:
    knobs = knobs_of(plan)
    g = Builder(draw, knobs, min(knobs.max_ops, 2 * MAX_NODES), steered)
    g.flavours &= _FLAVOURS
    g.max_rank, g.max_elements = knobs.max_rank, 1 << 13
    return g


def _attempt(g: Builder, sketch: Sketch, count: int) -> Builder:
    draw, plan = g.draw, g.knobs.plan
    if count and draw.chance(_RESIZED):
        sketch = draw.choice(RESIZINGS)(draw, sketch)
    if narrow := sorted(g.flavours.intersection(FLOATS)):
        floats = {
            k: replace(b, dtype=narrow[0]) for k, b in sketch.blanks.items() if b.dtype in FLOATS
        }
        sketch = replace(sketch, blanks=sketch.blanks | floats)
    changes = {draw.integer(0, len(sketch.nodes) - 1): _changes(draw) for _ in range(count)}
    outputs = replay(g, sketch, changes)
    allowed = _ops_of(plan.seeds) if plan.keeps_to_seeds else None
    if count and draw.chance(_SPLICED):
        outputs += _spliced(g, outputs.pop())
    elif count and draw.chance(_FOLLOWED):
        outputs.append(then(g, outputs.pop(), draw.cumulative(*g.knobs.table(g.flavours)).name))
    # Many passes leave an op alone that gives an output of the graph.
    if (allowed is None or "neg" in allowed) and draw.chance(_INSIDE):
        outputs = [
            then(g, x, "neg") if x.floating and x.node and x.node.name != "neg" else x
            for x in outputs
        ]
    for value in g.results:  # an observed value cannot be fused away
        value.shown = bool(value.shown) or value in outputs
    if not any(value.shown for value in g.results):
        raise UnfitError
    if allowed is not None and not allowed.issuperset(node.name for node in g.nodes):
        raise UnfitError
    return g


def _ops_of(seeds: Sequence[Seed]) -> set[str]:
    sketches = filter(None, (decode(seed.sketch) for seed in seeds))
    return {node.name for sketch in sketches for node in sketch.nodes}


def _changes(draw: Draw) -> list[Change]:
    return [draw.weighted(list(DETAILS), list(DETAILS.values())) for _ in range(_CHANGES_TRIED)]


def _spliced(g: Builder, x: Value) -> list[Value]:
    """The outputs of another seed, with `x` as its first input."""
    for seed in g.draw.shuffled(g.knobs.plan.seeds):
        if sketch := decode(seed.sketch):
            for name, blank in sketch.blanks.items():
                if not blank.is_const and (blank.dtype, len(blank.shape)) == (x.dtype, x.rank):
                    return replay(g, fitted(sketch, blank.shape, x.shape), {}, {name: x})
    return [x]
