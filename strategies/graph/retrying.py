"""Steer around the corner, not the op: draw a step again, and in the end mostly let it through."""

from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.tape import SteeredError, UnfitError
from parityfuzz.strategies.graph.value import Value

_STEERED_TRIES, _TRIES = 2, 5
_KEPT_SHARE = 0.8  # of the steps that met a trigger at every try


def apply_around_triggers(
    g: Builder, name: str, x: Value | None, *, keeps_operand: bool = False
) -> Value:
    """`g.apply`. Later tries draw another operand, unless the step is part of a pattern."""
    outer = is_kept = g.steering.ignores_triggers
    for attempt in range(_TRIES):
        if attempt == _STEERED_TRIES and not (is_kept := g.draw.chance(_KEPT_SHARE)):
            break
        count, g.steering.ignores_triggers = len(g.nodes), is_kept
        try:
            return g.apply(name, x if keeps_operand or not attempt else None)
        except UnfitError as error:
            if not attempt and not isinstance(error, SteeredError):
                raise
        finally:
            g.steering.ignores_triggers = outer
        if not g.knobs.plan.size:  # the start of a pattern stays, and must not take the next's room
            g.size = max(g.size, min(g.size + len(g.nodes) - count, g.knobs.max_ops))
    raise UnfitError
