"""The case at one index of a run, with its options."""

import bisect
import functools
import itertools
from collections import Counter
from typing import Any, cast

from msgspec.structs import replace

from parityfuzz.campaign.focus import focused_options, needed_options, offered_features, with_fixed
from parityfuzz.cases.base import OPTION_FACT, Case, Option
from parityfuzz.cases.plan import DYNAMIC, Focus, Odds, Plan, Seed, features_in
from parityfuzz.cases.verdict import Traits
from parityfuzz.families.base import Family
from parityfuzz.store import codec
from parityfuzz.strategies.draw import Draw, RandomDraw
from parityfuzz.targets.conditions import CONDITIONS

_FEATURE_SHARE = 0.06
_GOLDEN = (5**0.5 - 1) / 2  # steps of this length leave no wide gap on a circle
OPTION_SHARE = 0.5  # most users keep the defaults
_OTHER_OPTION = 0.3
_SET_SHARE, _KEPT_SHARE = 0.4, 0.3  # of the cases, and of the mutants
_MOST_VARIANTS = 256
_LEAST_DYNAMIC_SCOUTS = 0.03
_SCOUTS_LET_THROUGH = 0.05  # a known failure costs several of their slow runs
_SMALL = Odds(usual_ops=3)


def draw_case(
    family: Family[Any],
    traits: Traits,
    plan: Plan,
    seed: int,
    index: int,
    steered: Counter[tuple[str, ...]],
    draw: Draw | None = None,
) -> Case:
    """The case at `index` of a run. The cases of one pack get the same options and features.

    `draw` makes all other choices, in place of the index's own.
    """
    if index in plan.loans:
        return cast(Case, codec.decode_case(family.case_type, plan.loans[index], {}))
    if index in plan.scouts:
        small = for_pieces(plan, traits)
        draws = (candidate_draw(seed, index, number) for number in plan.scouts[index])
        pieces = [draw_case(family, traits, small, seed, index, steered, one) for one in draws]
        return cast(Case, family.joined(pieces))
    if index in plan.picks:
        draw = candidate_draw(seed, index, plan.picks[index])
    if plan.feature_share or plan.option_share:
        traits = replace(traits, feature_share=plan.feature_share, option_share=plan.option_share)
    if plan.pack:
        traits = replace(traits, pack=plan.pack)
    options, pack = {}, f"{seed}:options:{index // traits.pack}"
    is_seed = plan.keeps_to_seeds or index in plan.tour
    features = "" if is_seed else _feature_set(traits, plan.focus, seed, index)
    if traits.options:
        options = drawn_options(traits, seed, index)
        if traits.option_sets and index in plan.tour:  # which has each seed once for each set
            options = traits.option_sets[index % len(traits.option_sets)]
        elif traits.option_sets and not plan.option_share:
            options, plan = _together(options, features, plan, traits, RandomDraw(f"{pack}:set"))
        options = focused_options(options, plan.focus, traits, f"{pack}:op")
        options = with_fixed(options, needed_options(traits, features), traits)
    plan = _under(options, features, plan, traits)
    if index in plan.tour:  # once, even where a known bug lies in its way
        seeds = (Seed(plan.tour[index]),)
        plan = replace(plan, seeds=seeds, mutant_share=1.0, changes_seeds=False, avoid=())
    case: Case = family.draw(draw or RandomDraw(f"{seed}:{index}"), plan, steered)
    return replace(case, options=options) if options else case


def candidate_draw(seed: int, index: int, number: int) -> Draw:
    return RandomDraw(f"{seed}:{index}:{number}")


def for_pieces(plan: Plan, traits: Traits) -> Plan:
    """Of scouts. Many have symbolic sizes, for which translations have branches."""
    dynamic = traits.feature_share.get(DYNAMIC, _FEATURE_SHARE)
    return replace(
        plan,
        odds=plan.odds | plan.scouting | Odds.parse(traits.weights) | _SMALL,
        focus=replace(plan.focus, options=plan.focus.options | traits.scout_options),
        feature_share=traits.feature_share | {DYNAMIC: max(2 * dynamic, _LEAST_DYNAMIC_SCOUTS)},
        option_share=traits.option_share,
        let_through=min(plan.let_through, _SCOUTS_LET_THROUGH),
        seeds=(),
        visits=(),
        scouts={},
        picks={},
    )


def _feature_set(traits: Traits, focus: Focus, seed: int, index: int) -> str:
    """They take turns, so that each comes early even where triage leaves time for few cases."""
    if not traits.features:
        return ""
    if names := focus.feature_sets:
        shares = [1.0] * len(names)
    else:
        offered = offered_features(traits, focus.options)
        own = [traits.feature_share.get(name, _usual_share(name)) for name in offered]
        names, shares = ("", *offered), [max(1 - sum(own), 0), *own]
    place = (RandomDraw(f"{seed}:features").fraction() + index // traits.pack * _GOLDEN) % 1
    ends = list(itertools.accumulate(shares))
    return names[bisect.bisect(ends, place * ends[-1], hi=len(ends) - 1)]


def _usual_share(feature_set: str) -> float:
    return _FEATURE_SHARE / len(features_in(feature_set))


_variants: dict[tuple[str, ...], tuple[Plan, Plan]] = {}  # of the latest plan


def _under(options: dict[str, Option], features: str, plan: Plan, traits: Traits) -> Plan:
    """The plan for cases with these options. A bug that needs other options steers nothing."""
    settings = tuple(f"{name}={value}" for name, value in options.items())
    key = (features, *settings)
    if key not in _variants or _variants[key][0] is not plan:
        odds, facts = plan.odds, {OPTION_FACT + setting for setting in settings}
        for weights in filter(None, map(traits.option_weights.get, settings)):
            odds |= _parsed(tuple(weights.items()))
        ours = [rest for needed, rest in map(_options_apart, plan.avoid) if needed <= facts]
        seeds = tuple(_weighed(seed, options) for seed in plan.seeds)
        variant = replace(
            plan, odds=odds, avoid=tuple(ours), features=features_in(features), seeds=seeds
        )
        if len(_variants) > _MOST_VARIANTS:
            _variants.clear()
        _variants[key] = plan, variant
    return _variants[key][1]


@functools.lru_cache(_MOST_VARIANTS)
def _parsed(weights: tuple[tuple[str, float], ...]) -> Odds:
    return Odds.parse(dict(weights))


@functools.lru_cache(4096)
def _options_apart(trigger: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
    options = frozenset(fact for fact in trigger if fact.startswith(OPTION_FACT))
    return options, tuple(fact for fact in trigger if fact not in options)


def _weighed(seed: Seed, options: dict[str, Option]) -> Seed:
    """A seed counts for less, the further `options` are from those under which it fired a pass."""
    if seed.options is None:
        return replace(seed, weight=seed.weight * _OTHER_OPTION)
    differing = {name for name, _ in seed.options.items() ^ options.items()} - {*CONDITIONS}
    return replace(seed, weight=seed.weight * _OTHER_OPTION ** len(differing))


def _together(
    drawn: dict[str, Option], features: str, plan: Plan, traits: Traits, draw: Draw
) -> tuple[dict[str, Option], Plan]:
    """At times a set of options that go together, or a seed with those under which it fired."""
    kept = [seed for seed in plan.seeds if seed.options is not None and not features]
    if kept and draw.chance(plan.mutant_share * _KEPT_SHARE):
        seed = draw.choice(kept)
        options = {k: v for k, v in (seed.options or {}).items() if k in traits.options}
        return options, replace(plan, seeds=(seed,), mutant_share=1.0)
    return draw.choice(traits.option_sets) if draw.chance(_SET_SHARE) else drawn, plan


def drawn_options(traits: Traits, seed: int, index: int) -> dict[str, Option]:
    draw = RandomDraw(f"{seed}:options:{index // traits.pack}")
    return {
        name: draw.choice(values[1:])
        for name, values in traits.options.items()
        if values[1:] and draw.chance(traits.option_share.get(name, OPTION_SHARE))
    }
