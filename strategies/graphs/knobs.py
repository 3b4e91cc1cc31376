"""How a Plan's weights are spelled, and what they mean.

conv2d            the weight of a recipe; where a plan names none, all have their own
conv2d:dilation   how often the op sets this attribute
conv2d>relu       how often this consumer directly follows this producer
+empty            the share of graphs that have this trait
-conv2d:groups    the share of nodes with this feature that are let through
!add.Tensor       one of the only overloads that are drawn, where a plan names any
=reruns           a setting
"""

import functools
import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable

from parityfuzz.cases.base import Plan
from parityfuzz.strategies.graphs.recipe import RECIPES, Recipe
from parityfuzz.strategies.graphs.themes import THEMES
from parityfuzz.strategies.shapes import MAX_RANK
from parityfuzz.strategies.values import DTYPES

# The share of graphs with each trait. A graph with none is contiguous float32 of rank 4 or less.
TRAITS = {
    "exact": 0.1,  # ops that take or give integers and booleans
    **dict.fromkeys(("int64", "int32", "int8", "uint8", "bool"), 0.033),
    **dict.fromkeys(("float16", "bfloat16"), 0.03),
    "high_rank": 0.14,
    "empty": 0.06,
    "boundary": 0.12,
    "layouts": 0.12,
    "rare_values": 0.4,
    "non_finite": 0.08,
    "writes": 0.06,
    "cond": 0.02,
    "many_consts": 0.15,
    "long": 0.004,
}
SETTINGS = {
    "attributes": 0.45,  # how often an optional attribute is set
    "reruns": 1.0,  # further sets of inputs
    "usual_ops": 12.0,  # the largest size of a graph that is not long
    "max_ops": 500.0,
    "max_rank": float(MAX_RANK),
    "closed": 0.0,  # 1: use no op that has no weight, even as glue
    **dict.fromkeys(DTYPES, 1.0),  # 0: only as the index, mask or result that an op demands
}
_TABLE_TRAITS = frozenset(("exact", "writes", "cond", *THEMES))  # these change the recipes' odds

# Facts of most nodes, or of every integer op. To steer from a trigger that has no others would
# leave nothing to draw, or would hide all the bugs of those ops behind one.
_COMMONPLACE = re.compile(
    r"dtype: (not )?(floating|float32)|rank: at (least [12]|most [3-6])|values: negative"
    r"|role: input|op writes: a new value|rounds: several|graph: several ops|\.\w+: default"
)

Table = tuple[list[Recipe], list[float]]


class Knobs:
    """A Plan, parsed."""

    def __init__(self, plan: Plan) -> None:
        self.plan, weights = plan, plan.weights
        self.traits = [(name, weights.get(f"+{name}", odds)) for name, odds in TRAITS.items()]
        self.long_axis_share = dict(self.traits)["boundary"]
        self.settings = {name: weights.get(f"={name}", usual) for name, usual in SETTINGS.items()}
        self.dtypes = tuple(dtype for dtype in DTYPES if self.settings[dtype])
        self.only = {key[1:] for key in weights if key[0] == "!"}
        self._only_names = {op.partition(".")[0] for op in self.only}
        usable = [name for name in RECIPES if self._is_listed(name) or not RECIPES[name].is_op]
        self.recipes = {name: weights[name] for name in usable if name in weights} or {
            name: RECIPES[name].weight for name in usable
        }
        self.shunned: dict[str, dict[str, float]] = defaultdict(dict)
        self.followers: dict[str, list[tuple[Recipe, float]]] = defaultdict(list)
        for key, weight in weights.items():
            if key.startswith("-"):
                self.shunned[key[1:].partition(":")[0]][key[1:]] = weight
            elif ">" in key:
                producer, _, consumer = key.partition(">")
                self.followers[producer].append((RECIPES[consumer], weight))
        self.trigger_ops = [
            (trigger, [fact for fact in trigger if fact.startswith("op: ")])
            for trigger in plan.avoid
            if not all(map(_COMMONPLACE.fullmatch, trigger))
        ]
        self.triggers_read_values = any(f.startswith("values: ") for t in plan.avoid for f in t)
        self._tables: dict[frozenset[str], Table] = {}

    def allows(self, name: str) -> bool:
        """Whether a recipe may use this op as glue."""
        if self.settings["closed"] and name not in self.recipes:
            return False
        return self._is_listed(name) and self.shunned.get(name, {}).get(name, 1.0) > 0.5

    def _is_listed(self, name: str) -> bool:
        return not self.only or name in self._only_names

    def table(self, traits: frozenset[str]) -> Table:
        """The recipes for a graph with these traits, and the running totals of their weights."""
        key = traits & _TABLE_TRAITS
        if key not in self._tables:
            every = [RECIPES[name] for name in self.recipes]
            recipes = [r for r in every if not r.trait or r.trait in key] or every
            names = [recipe.name for recipe in recipes]
            weights: Iterable[float] = map(self.recipes.__getitem__, names)
            for theme in sorted(key & THEMES.keys()):
                weights = map(operator.mul, weights, map(_emphases(theme).__getitem__, names))
            self._tables[key] = recipes, list(itertools.accumulate(weights))
        return self._tables[key]


@functools.cache
def _emphases(theme: str) -> dict[str, float]:
    return {name: THEMES[theme].emphasis(recipe) for name, recipe in RECIPES.items()}


_latest: list[Knobs] = []


def knobs_of(plan: Plan) -> Knobs:
    """Parsed once for a whole stretch. A Plan holds a dict, so it cannot key a cache."""
    for knobs in _latest:
        if knobs.plan is plan or knobs.plan == plan:
            return knobs
    _latest[:] = [Knobs(plan), *_latest[:1]]  # an option may give a stretch a second plan
    return _latest[0]
