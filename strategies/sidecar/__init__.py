"""Small models with external weights, and ordinary deployment accidents."""

from collections.abc import Collection, Sequence

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.sidecar import GROUP_OF, Accident, Layer, Model, SidecarCase
from parityfuzz.strategies.draw import Draw, strategy_of

ACCIDENTS: tuple[Accident, ...] = tuple(GROUP_OF)
MAX_LAYERS = 32
_WIDTHS = (4, 2, 3, 8, 17, 64)  # the largest carry a weight across a page
# The commonest accident, and those that differ with their position.
_FREQUENCY = {"not_passed": 2.0, "cut": 4.0, "zeroed": 2.0, "lacks_weight": 2.0}


def draw_model(draw: Draw, layers: int) -> Model:
    features = draw.choice(_WIDTHS)
    return Model(tuple(_draw_layer(draw) for _ in range(layers)), features)


def _draw_layer(draw: Draw) -> Layer:
    if draw.chance(0.15):  # delegates leave it to the runtime, which loads its weights itself
        return Layer("norm")
    return Layer("linear" if draw.chance(0.6) else "unbiased", draw.choice(_WIDTHS))


def draw_accident(
    draw: Draw, model: Model, accidents: Sequence[Accident] = ACCIDENTS
) -> SidecarCase:
    if not model.layers:
        return SidecarCase(model, "not_passed")
    accident = draw.weighted(accidents, [_FREQUENCY.get(name, 1.0) for name in accidents])
    which = draw.integer(0, 2 * len(model.layers) - 1)
    if accident not in ("cut", "zeroed"):
        return SidecarCase(model, accident, which)
    # Tables of contents come first and are short, so half of the cuts fall early.
    return SidecarCase(model, accident, which, draw.integer(1, draw.choice((99, 15))))


def sidecar_accidents(
    *, max_layers: int = 3, accidents: Collection[str] = ACCIDENTS
) -> st.SearchStrategy[SidecarCase]:
    """A model of 0 to `max_layers` layers, and one of `accidents` to its weights file.

    An export takes seconds and an accident milliseconds, so there is one model for each depth.
    """
    if not isinstance(max_layers, int) or not 1 <= max_layers <= MAX_LAYERS:
        raise InvalidArgument(f"max_layers={max_layers!r} must be from 1 to {MAX_LAYERS}")
    if not accidents or not set(accidents) <= set(ACCIDENTS):
        raise InvalidArgument(f"accidents={accidents!r} must be some of {ACCIDENTS}")
    chosen = [accident for accident in ACCIDENTS if accident in accidents]
    ladder = (Layer(), Layer("linear", 17), Layer("norm")) * MAX_LAYERS

    def recipe(draw: Draw) -> SidecarCase:
        depth = 0 if draw.chance(0.1) else draw.integer(1, max_layers)
        return draw_accident(draw, Model(ladder[:depth]), chosen)

    return strategy_of(recipe)
