"""What steers one batch of a run. With a seed and an index, a plan fixes a case."""

import functools
from collections.abc import Mapping
from typing import Any

from parityfuzz.cases.base import BadInputError, Features, Option, Record, asdict

DYNAMIC, STATE, GRADIENTS, QUANTIZED, ALIASING = FEATURES = (
    "dynamic",
    "state",
    "gradients",
    "quantized",
    "aliasing",
)
# The names of the sets that a graph can have. Users and targets spell a set in this way.
COMBINATIONS = DYNAMIC_STATE, DYNAMIC_GRADIENTS, DYNAMIC_QUANTIZED = (
    "dynamic+state",
    "dynamic+gradients",
    "dynamic+quantized",
)
FEATURE_SETS = (*FEATURES, *COMBINATIONS)

_SETTINGS = {
    "attributes": "attribute_share",
    "variants": "variant_share",
    **{name: name for name in ("reruns", "usual_ops", "max_ops", "max_rank", "closed")},
}


@functools.lru_cache(256)
def features_in(name: str) -> Features:
    """("dynamic", "state") for "state+dynamic"."""
    return tuple([feature for feature in FEATURES if feature in name.split("+")])


def name_of(features: Features) -> str:
    return "+".join(features)


def stored_features(features: Features) -> Features:
    """Those that `Case.features` holds. Only its ops say that a graph is quantized."""
    return tuple([feature for feature in features if feature != QUANTIZED])


class Odds(Record, frozen=True, kw_only=True):
    """How often each thing is drawn. What is left out keeps the family's default."""

    recipes: dict[str, float] = {}  # the weight of each op, pattern or other recipe
    improvised: dict[
        str, float
    ] = {}  # ops with no recipe: the share of graphs that begin with each
    attributes: dict[str, dict[str, float]] = {}  # by op: how often it sets each attribute
    followers: dict[str, dict[str, float]] = {}  # by op: how often each consumer directly follows
    flavours: dict[str, float] = {}  # the share of graphs with each, such as "empty"
    shunned: dict[str, float] = {}  # the share of nodes with a mark that are let through
    overloads: tuple[str, ...] = ()  # where there are any, no others are drawn
    dtypes: dict[str, bool] = {}  # False: only as the index, mask or result that an op demands
    attribute_share: float | None = None  # how often an optional attribute is set
    variant_share: float | None = None  # how often a call takes another form than its recipe's
    reruns: int | None = None  # further sets of inputs
    usual_ops: int | None = None  # the largest size of a graph that is not long
    max_ops: int | None = None
    max_rank: int | None = None
    closed: bool | None = None  # use no op that has no weight, even as glue
    model_seed: int | None = None  # of the one model that a whole batch of accidents shares

    def __or__(self, other: "Odds") -> "Odds":
        """With all that `other` sets laid over these."""
        return Odds(**_overlaid(asdict(self), asdict(other)))

    @classmethod
    def parse(cls, weights: Mapping[str, float]) -> "Odds":
        """From the spelling that `Traits.weights` has, which docs/extending.md lists."""
        fields: dict[str, Any] = asdict(cls())
        for key, weight in weights.items():
            sign, rest = key[:1], key[1:]
            if sign == "+":
                fields["flavours"][rest] = weight
            elif sign == "-":
                fields["shunned"][rest] = weight
            elif sign == "!":
                fields["overloads"] += (rest,)
            elif sign == "=" and rest in _SETTINGS:
                kind = {"attributes": float, "variants": float, "closed": bool}.get(rest, int)
                fields[_SETTINGS[rest]] = kind(weight)
            elif sign == "=":
                fields["dtypes"][rest] = bool(weight)
            elif ">" in key:
                producer, _, consumer = key.partition(">")
                fields["followers"].setdefault(producer, {})[consumer] = weight
            elif ":" in key:
                op, _, attribute = key.partition(":")
                fields["attributes"].setdefault(op, {})[attribute] = weight
            else:
                fields["recipes"][key] = weight
        return cls(**fields)


def _overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict):
        return below | {key: _overlaid(below.get(key), value) for key, value in above.items()}
    if isinstance(below, tuple):
        return below + above
    return below if above is None else above


class OutOfReachError(BadInputError):
    """No case has what the user asks for."""


class Focus(Record, frozen=True):
    """What the user asks of every case."""

    ops: tuple[str, ...] = ()  # it has one of these
    dtypes: tuple[str, ...] = ()  # it has no others, but as an op's index, mask or result
    options: dict[str, Option] = {}
    feature_sets: tuple[str, ...] = ()  # it has one of these, by their names


class Seed(Record, frozen=True):
    """A case that is worth varying."""

    sketch: bytes  # in its family's own form
    options: dict[str, Option] | None = None  # under which it made a pass fire, if it has run
    size: int = 0  # in ops
    weight: float = 1.0


class Visited(Record, frozen=True):
    """A known bug that some cases seek out, to find a second one in or beside its trigger."""

    ops: tuple[str, ...]
    trigger: tuple[str, ...]


class Edges(Record, frozen=True):
    """What some changed lines say of the arguments that matter to them."""

    numbers: tuple[int | float, ...] = ()
    words: tuple[str, ...] = ()  # which may name an argument, or be its value


class Plan(Record, frozen=True):
    size: int | None = None  # --ops
    odds: Odds = Odds()
    avoid: tuple[tuple[str, ...], ...] = ()  # the triggers of known causes
    visits: tuple[Visited, ...] = ()
    focus: Focus = Focus()
    let_through: float = 0.1  # the share of nodes with such a trigger that are drawn all the same
    features: Features = ()  # the case has all of these
    seeds: tuple[Seed, ...] = ()
    mutant_share: float = 0.0  # of the cases, which are variants of a seed
    changes_seeds: bool = True  # or each variant is its seed, with values of its own
    tour: dict[int, bytes] = {}  # by index: the sketch of a seed which that case runs as it is
    keeps_to_seeds: bool = False  # every case is such a variant, and has no op that the seeds lack
    # In place of the target's own: the share of cases with each set of features, or option.
    feature_share: dict[str, float] = {}
    option_share: dict[str, float] = {}
    scouting: Odds = Odds()  # laid over `odds` for a scout
    scouts: dict[int, tuple[int, ...]] = {}  # by the index of each: the candidates that it joins
    picks: dict[int, int] = {}  # likewise, of cases that were chosen under this plan as it is
    loans: dict[int, dict[str, Any]] = {}  # by index: a stored case that another target got wrong
    edges: Edges | None = None  # with these, a graph is edited towards the limits of its ops
    pack: int = 0  # in place of the target's own: the cases in a row that share their options
