"""The register of recipes. A recipe adds one op, or one pattern of ops, to a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parityfuzz.ops.dtypes import ALL_DTYPES
from parityfuzz.strategies.graph.architectures.prior import weight_by_use
from parityfuzz.strategies.graph.value import ANYWHERE, Need, Value

if TYPE_CHECKING:
    from parityfuzz.strategies.graph.builder import Builder

Build = Callable[["Builder", Value, str], object]


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    build: Build
    need: Need
    weight: float
    flavour: str  # what a graph must have for this recipe to be drawn, or ""
    nodes: int  # the room that it takes to be worth starting
    is_op: bool
    group: str  # the name of its file


RECIPES: dict[str, Recipe] = {}


def op(
    names: str, weight: float = 1.0, *, flavour: str = "", **need: Any
) -> Callable[[Build], Build]:
    """Register `build(g, x, name)` for each of the ATen `names`. `x` meets `Need(**need)`.

    An op that real models use much gets more than `weight`.
    """
    return _register(names.split(), Need(**need), weight, flavour, nodes=1, is_op=True)


def mover(names: str, weight: float = 1.0, **need: Any) -> Callable[[Build], Build]:
    """`op`, for ops that only move data: they take any dtype, any values and empty tensors."""
    return op(names, weight, **{"dtypes": ALL_DTYPES, "domain": ANYWHERE, "empty": True, **need})


def pattern(
    name: str, weight: float = 1.0, *, nodes: int, flavour: str = "", **need: Any
) -> Callable[[Build], Build]:
    """Register a recipe of about `nodes` ops, each of which also has a recipe of its own."""
    return _register([name], Need(**need), weight, flavour, nodes, is_op=False)


def _register(
    names: list[str], need: Need, weight: float, flavour: str, nodes: int, is_op: bool
) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        group = build.__module__.rpartition(".")[2]
        for name in names:
            if name in RECIPES:
                raise ValueError(f"{name!r} has two recipes")
            odds = max(weight, weight_by_use(name)) if is_op else weight
            RECIPES[name] = Recipe(name, build, need, odds, flavour, nodes, is_op, group)
        return build

    return register
