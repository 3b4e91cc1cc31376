"""What patterns share."""

from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.retrying import apply_around_triggers
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import Domain

ACTIVATIONS = (
    "relu relu relu gelu silu hardtanh clamp leaky_relu sigmoid tanh hardswish relu6 elu prelu"
)


def near_miss(g: Builder, details: str) -> str:
    """The one detail to change, or "" for the pattern as it stands."""
    return g.draw.choice(details.split()) if g.draw.chance(0.7) else ""


def then(g: Builder, x: Value, names: str, odds: float = 1.0) -> Value:
    """At these odds, one of the named ops on `x`, with whatever attributes its recipe draws."""
    if not g.draw.chance(odds):
        return x
    for name in g.draw.shuffled(names.split())[:3]:
        if g.knobs.allows(name) and g.meets(x, RECIPES[name].need):
            return apply_around_triggers(g, name, x, keeps_operand=True)
    return x


def make_room(g: Builder, nodes: int) -> None:
    """Where the plan leaves the size open, a graph grows until its last layer is whole."""
    if not g.knobs.plan.size:
        g.size = max(g.size, min(len(g.nodes) + nodes, g.knobs.max_ops))


def cube(g: Builder, x: Value, domain: Domain) -> Value:
    """`x`, or a stand-in whose sides are equal, so that any two of its axes can be mixed up."""
    if len(set(x.shape)) == 1 and x.size > 1:
        return x
    return g.leaf((g.draw.integer(2, 4 if x.rank < 5 else 2),) * x.rank, x.dtype, domain, const=0)


def commuted(g: Builder, name: str, x: Value, other: Value | float) -> Value:
    """A binary op, with two tensors in either order."""
    if isinstance(other, Value) and g.draw.chance(0.35):
        return g.call(f"{name}.Tensor", other, x)
    return g.call(f"{name}.Tensor", x, other)


def along(x: Value, dim: int) -> tuple[int, ...]:
    """The shape of a tensor that broadcasts along one axis of `x`."""
    dim %= x.rank
    return (x.shape[dim], *[1] * (x.rank - dim - 1))
