"""A plan, with the defaults filled in and the tables that drawing needs."""

import copy
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from parityfuzz.cases.plan import FEATURES, Plan
from parityfuzz.ops.dtypes import ALL_DTYPES, ON_REQUEST
from parityfuzz.strategies.graph.recipe import RECIPES, Recipe
from parityfuzz.strategies.graph.themes import THEMES
from parityfuzz.strategies.graph.triggers import Triggers
from parityfuzz.strategies.shapes import MAX_RANK

# The share of graphs with each flavour. A graph with none is contiguous float32 of rank 4 or less.
FLAVOURS = {
    "exact": 0.1,  # ops that take or give integers and booleans
    **dict.fromkeys(("int64", "int32", "int8", "uint8", "bool"), 0.033),
    **dict.fromkeys(("float16", "bfloat16"), 0.03),
    **dict.fromkeys(("float64", "complex64"), 0.025),
    "int16": 0.015,
    "high_rank": 0.14,
    "empty": 0.06,
    "boundary": 0.12,
    "layouts": 0.12,
    "rare_values": 0.4,
    "non_finite": 0.08,
    "writes": 0.06,
    "cond": 0.025,  # branches and loops
    "uncommon": 0.1,  # the long tail of ops, which most targets refuse
    "many_consts": 0.15,
    "long": 0.004,
}
# Only a target's weights ask for these: tensors that threads split, and operands of rank 4.
_ASKED = ("large", "images")
USUAL_OPS = 12
# These change the recipes' odds.
_TABLE_FLAVOURS = frozenset(("exact", "writes", "cond", "uncommon", *THEMES, *FEATURES))

T = TypeVar("T")
Table = tuple[list[Recipe], list[float]]


class Knobs:
    """A Plan, parsed."""

    def __init__(self, plan: Plan) -> None:
        self.plan, odds = plan, plan.odds
        self.dtypes = _dtypes(plan)
        self.flavours = [
            (name, odds.flavours.get(name, usual))
            for name, usual in FLAVOURS.items()
            if name in self.dtypes or name not in ON_REQUEST
        ]
        self.flavours += [(name, odds.flavours[name]) for name in _ASKED if name in odds.flavours]
        self.long_axis_share = dict(self.flavours)["boundary"]
        self.attribute_share = _or(odds.attribute_share, 0.45)
        self.variant_share = _or(odds.variant_share, 0.08)
        self.reruns = _or(odds.reruns, 1)
        self.usual_ops = _or(odds.usual_ops, USUAL_OPS)
        self.max_ops = _or(odds.max_ops, 500)
        self.max_rank = _or(odds.max_rank, MAX_RANK)
        self.closed = bool(odds.closed)
        self.only = set(odds.overloads if "*" not in odds.overloads else ())
        self._only_names = {op.partition(".")[0] for op in self.only}
        usable = [name for name in RECIPES if self._is_listed(name) or not RECIPES[name].is_op]
        self.recipes = {name: odds.recipes[name] for name in usable if name in odds.recipes} or {
            name: RECIPES[name].weight for name in usable
        }
        self.shunned: dict[str, dict[str, float]] = defaultdict(dict)
        for mark, share in odds.shunned.items():
            self.shunned[mark.partition(":")[0]][mark] = share
        self.followers = {
            producer: [(RECIPES[name], share) for name, share in consumers.items()]
            for producer, consumers in odds.followers.items()
        }
        self.triggers = Triggers(plan.avoid)
        self._tables: dict[frozenset[str], Table] = {}

    def for_plan(self, plan: Plan) -> "Knobs":
        """For one with the same odds and focus. The two share their tables."""
        knobs = copy.copy(self)
        knobs.plan, knobs.triggers = plan, Triggers(plan.avoid)
        return knobs

    def allows(self, name: str) -> bool:
        """Whether a recipe may use this op as glue."""
        if self.closed and name not in self.recipes:
            return False
        return self._is_listed(name) and self.shunned.get(name, {}).get(name, 1.0) > 0.5

    def _is_listed(self, name: str) -> bool:
        return not self.only or name in self._only_names

    def table(self, flavours: frozenset[str]) -> Table:
        """The recipes for a graph with these flavours, and the running totals of their weights."""
        key = flavours & _TABLE_FLAVOURS
        if key not in self._tables:
            every = [RECIPES[name] for name in self.recipes]
            recipes = [r for r in every if not r.flavour or r.flavour in key] or every
            names = [recipe.name for recipe in recipes]
            weights: Iterable[float] = map(self.recipes.__getitem__, names)
            for theme in sorted(key & THEMES.keys()):
                weights = map(operator.mul, weights, map(_emphases(theme).__getitem__, names))
            self._tables[key] = recipes, list(itertools.accumulate(weights))
        return self._tables[key]


def _dtypes(plan: Plan) -> tuple[str, ...]:
    """To ask for an op such as `fft_rfft` is to ask for the dtype that it gives."""
    odds = plan.odds
    named = odds.recipes if odds.closed else plan.focus.ops
    implied = {RECIPES[name].flavour for name in named}
    return tuple(
        dtype
        for dtype in ALL_DTYPES
        if dtype in implied or odds.dtypes.get(dtype, dtype not in ON_REQUEST)
    )


def _or(given: T | None, default: T) -> T:
    return default if given is None else given


@functools.cache
def _emphases(theme: str) -> dict[str, float]:
    return {name: THEMES[theme].emphasis(recipe) for name, recipe in RECIPES.items()}


_parsed: list[Knobs] = []  # the latest to be used comes first


def knobs_of(plan: Plan) -> Knobs:
    """Each choice of options has its own plan, but few have their own odds.

    A Plan holds a dict, so it cannot key a cache.
    """
    if not _parsed or _parsed[0].plan is not plan:
        alike = (k for k in _parsed if (k.plan.odds, k.plan.focus) == (plan.odds, plan.focus))
        old = next(alike, None)
        others = [knobs for knobs in _parsed[:7] if knobs is not old]
        _parsed[:] = [old.for_plan(plan) if old else Knobs(plan), *others]
    return _parsed[0]
