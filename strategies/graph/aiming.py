"""Plans for small graphs of the few ops that reach some code, with all else about them varied."""

import functools
from collections.abc import Mapping, Sequence

from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Odds, Plan, Seed
from parityfuzz.ops.dtypes import ON_REQUEST
from parityfuzz.strategies.clues import Clues
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.improvising import can_improvise
from parityfuzz.strategies.graph.knobs import FLAVOURS
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.seeds import library, sketch

_WANTED, _CHAINED, _SEEDS = 12, 5, 8  # how many of the likeliest
_WANTED_SHARE = 0.85  # of a graph's steps
_SIZES, _PATTERN_SIZES = (1, 2, 2, 3, 4), (3, 4, 4, 6)
_IN_A_TURN = 24  # ops
_OF_OTHER_OPS = ("cond", "uncommon", "long")  # flavours that only bring further ops
_STRESSED = 0.6  # the share of a flavour that is asked for
_LIFT = 1.3  # a mark matters where cases with it do so much better


def named_ops(clues: Clues) -> dict[str, float]:
    """Recipes, and the ops without one that the code spells out."""
    scores = {k: score / (1 + k.endswith("_")) for k, score in clues.scores(RECIPES).items()}
    return scores | {name: score for name, score in clues.titles.items() if can_improvise(name)}


def is_one_ops(rates: Mapping[str, float]) -> bool:
    """Whether one op is enough to run a line. If not, it takes a pattern, which mutants keep."""
    return any(rate > 0.5 and mark.isidentifier() for mark, rate in rates.items())


def by_names(
    plan: Plan, draw: Draw, clues: Clues, named: Mapping[str, float], rates: Mapping[str, float]
) -> Plan:
    """With the built-in seeds that have the most of the `named` ops."""
    titles, surest = clues.scores(library.named()), max(named.values(), default=1)
    fits = {
        name: (titles.get(name, 0) ** 2 + sum(named.get(op, 0) ** 2 for op in sorted(set(ops))))
        / (surest**2 * len(ops) ** 0.3)
        for name, ops in _ops_of_seeds().items()
    }
    best = _likeliest({name: fit * (0.5 + draw.fraction()) for name, fit in fits.items()}, _SEEDS)
    seeds = tuple(
        Seed(sketch.encode(library.named()[name]), weight=round(fits[name] ** 3, 6))
        for name in best
    )
    sureness = 1.5 * max(fits.values())  # most ops are in no seed
    sizes, share = (_SIZES, 0.15) if is_one_ops(rates) else (_PATTERN_SIZES, 0.5)
    plan = replace(plan, odds=_odds(plan.odds, draw, clues, named, sizes))
    return _with_seeds(plan, seeds if draw.chance(share * min(sureness, 1)) else ())


def by_example(
    plan: Plan,
    draw: Draw,
    clues: Clues,
    named: Mapping[str, float],
    rates: Mapping[str, float],
    seeds: Sequence[Seed],
) -> Plan:
    """`seeds` have run a line, and `rates` says how often cases with each of the `marks` do."""
    surest = max(named.values(), default=1)
    ops = {op: rate for op, rate in rates.items() if op in RECIPES or can_improvise(op)}
    wanted = {op: rate * (1 + (named.get(op, 0) / surest) ** 2) for op, rate in ops.items()}
    sizes, share = (_SIZES, 0.25) if is_one_ops(rates) else (_PATTERN_SIZES, 0.7)
    odds = _odds(plan.odds, draw, clues, wanted, sizes)
    helpful: dict[str, float] = {}
    for mark, rate in rates.items():
        op, colon, attribute = mark.partition(":")
        producer, _, consumer = mark.partition(">")
        if colon and rate > _LIFT * ops.get(op, 1):
            odds |= Odds(attributes={op: {attribute.partition("=")[0]: 0.8}})
        elif consumer in RECIPES and rate > _LIFT * max(ops.get(producer, 1), ops.get(consumer, 1)):
            odds |= Odds(followers={producer: {consumer: 0.5}})
        elif mark[:1] == "+" and rate > _LIFT * rates[""]:
            helpful[mark[1:]] = _STRESSED
    odds |= Odds(flavours={name: share for name, share in helpful.items() if draw.chance(0.6)})
    return _with_seeds(replace(plan, odds=odds), seeds if draw.chance(share) else ())


def by_turns(plan: Plan, draw: Draw, turn: int) -> Plan:
    """For code that names no op: all ops in turn, the most common first, many to a graph."""
    plain = (one for one in RECIPES.values() if one.is_op and one.flavour in ("", *FLAVOURS))
    ops = [one.name for one in sorted(plain, key=lambda one: (one.flavour, -one.weight))]
    wanted = {ops[(turn * _IN_A_TURN + place) % len(ops)]: 1.0 for place in range(_IN_A_TURN)}
    odds = _odds(plan.odds, draw, Clues({}), wanted, _PATTERN_SIZES, _IN_A_TURN)
    return _with_seeds(replace(plan, odds=replace(odds, followers={})), ())


def _with_seeds(plan: Plan, seeds: Sequence[Seed]) -> Plan:
    """A batch has only mutants, or none."""
    return replace(plan, seeds=tuple(seeds), mutant_share=1.0, visits=())


def _odds(
    usual: Odds,
    draw: Draw,
    clues: Clues,
    scores: Mapping[str, float],
    sizes: Sequence[int],
    count: int = _WANTED,
) -> Odds:
    wanted = _likeliest(scores, count)
    others = {name: weight for name, weight in usual.recipes.items() if name not in wanted}
    weights = {name: scores[name] ** 4 for name in wanted}
    scale = (sum(others.values()) or 1) * _WANTED_SHARE / (1 - _WANTED_SHARE)
    recipes = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    improvised = {name: round(recipes.pop(name), 3) for name in wanted if name not in RECIPES}
    flavours = _flavours(draw, clues)
    for name, share in recipes.items():
        if flavour := RECIPES[name].flavour:
            flavours[flavour] = round(min(flavours.get(flavour, 0) + 2 * share, 0.95), 3)
    chained = [name for name in wanted[:_CHAINED] if name in recipes and RECIPES[name].is_op]
    followers = {
        producer: {
            name: round(0.35 * (scores[name] / scores[wanted[0]]) ** 2, 3)
            for name in draw.shuffled(chained)
            if name != producer
        }
        for producer in chained
    }
    return replace(
        usual,
        recipes=others | {name: round(share * scale, 3) for name, share in recipes.items()},
        improvised=improvised,
        followers=followers if draw.chance(0.6) else {},
        flavours=flavours,
        dtypes={name: True for name in ON_REQUEST if flavours.get(name, 0) > _STRESSED}
        | usual.dtypes,
        # An old bug or a refusal in some form of a wanted op is no reason to draw less of it.
        shunned={
            m: share for m, share in usual.shunned.items() if m.partition(":")[0] not in wanted
        },
        variant_share=draw.choice((0.1, 0.3, 0.5)),
        usual_ops=draw.choice(sizes),
        reruns=1,  # a further case shows more than further values
    )


def _flavours(draw: Draw, clues: Clues) -> dict[str, float]:
    """The rare ones come twice as often as usual. Mostly one is stressed, as the names suggest."""
    varied = [name for name in FLAVOURS if name not in _OF_OTHER_OPS]
    shares = {name: max(FLAVOURS[name], min(2 * FLAVOURS[name], 0.15)) for name in varied}
    if draw.chance(0.7):
        shares[draw.weighted(varied, [0.04 + clues.hint(name) ** 2 for name in varied])] = _STRESSED
    return shares | dict.fromkeys(_OF_OTHER_OPS, 0.0)


def _likeliest(scores: Mapping[str, float], count: int) -> list[str]:
    return sorted(filter(scores.get, scores), key=lambda name: (-scores[name], name))[:count]


@functools.cache
def _ops_of_seeds() -> dict[str, list[str]]:
    return {name: [node.name for node in seed.nodes] for name, seed in library.named().items()}
