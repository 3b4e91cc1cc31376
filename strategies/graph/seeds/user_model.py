"""Seeds from a user's own model: its distinct pieces, shrunk to the size of a test."""

from collections import Counter

from parityfuzz.cases.plan import Plan
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.seeds.mutants import mutated
from parityfuzz.strategies.graph.seeds.resizing import shrunk
from parityfuzz.strategies.graph.seeds.sketch import MAX_NODES, Trace, cut, encode
from parityfuzz.strategies.graph.seeds.tracing import linked

_MOST_SEEDS, _CUTS_PER_OP = 200, 40
_PLAN = Plan()


def seeds_of(whole: Trace) -> tuple[bytes, ...]:
    """Each op of the model is in some piece, however seldom the model uses it."""
    draw = RandomDraw(0)
    places: dict[str, list[int]] = {}
    for position, node in enumerate(whole.nodes):
        places.setdefault(node.op, []).append(position)
    pieces = [cut(whole)] if 0 < len(whole.nodes) <= MAX_NODES else []
    pieces += (
        cut(whole, linked(draw, whole.nodes, draw.choice(positions)))
        for _ in range(min(_CUTS_PER_OP, len(whole.nodes)))
        for positions in places.values()
    )
    seeds: dict[object, bytes] = {}
    for sketch in pieces:
        form = tuple(node.op for node in sketch.nodes)
        if form not in seeds and len(seeds) < _MOST_SEEDS:
            runs = (s for s in (shrunk(sketch), sketch) if mutated(draw, _PLAN, Counter(), s, 0))
            if usable := next(runs, None):
                seeds[form] = encode(usable)
    return tuple(seeds.values())
