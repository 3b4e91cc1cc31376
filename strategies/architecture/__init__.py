"""Tiny language models of transformers, with a few fields of their configs changed."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from parityfuzz.cases.architecture import ArchitectureCase, Setting
from parityfuzz.emit.architecture_model import effective
from parityfuzz.strategies.architecture.fields import LIMITS, choices_of, sizes_of
from parityfuzz.strategies.draw import Draw, strategy_of

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_ATTEMPTS = 200
_FIELD_COUNTS = (0, 1, 2, 3), (1, 6, 4, 1)
_MOST_SETTINGS = 4
_USUAL_LENGTH = 12


@functools.cache
def language_models() -> dict[str, str]:
    """The class of each causal language model, by its type. A multimodal one has a text twin."""
    from transformers.models.auto import modeling_auto

    classes = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return {
        model_type: name
        for model_type, name in sorted(classes.items())
        if f"{model_type}_text" not in classes and "ConditionalGeneration" not in name
    }


@dataclass(frozen=True)
class Mix:
    weights: Mapping[str, float] = field(default_factory=dict)  # of model types; else all alike
    always: Mapping[str, str] = field(default_factory=dict)  # by model type: a field to set
    wide_share: float = 0.15


def draw_architecture(
    draw: Draw,
    mix: Mix | None = None,
    steer: Callable[[Callable[[Draw], ArchitectureCase]], ArchitectureCase] | None = None,
) -> ArchitectureCase:
    """A case that transformers runs, and in which each setting changes the logits."""
    recipe = functools.partial(_candidate, mix=mix or Mix())
    for _ in range(_ATTEMPTS):
        candidate = steer(recipe) if steer else recipe(draw)
        case = effective(candidate) if candidate.sizes else None
        if case and (case.settings or not candidate.settings):
            return case
    raise ValueError(f"transformers runs no tiny model of {candidate.model_type}")


def _candidate(draw: Draw, mix: Mix) -> ArchitectureCase:
    weights = mix.weights or dict.fromkeys(language_models(), 1.0)
    model_type = draw.weighted(list(weights), list(weights.values()))
    scale = 2 if draw.chance(mix.wide_share) else 1
    if not (choices := choices_of(model_type, scale)):
        return ArchitectureCase(model_type, {})
    paths = draw.shuffled(list(choices))[: draw.weighted(*_FIELD_COUNTS)]
    if paths and draw.chance(0.5):  # one field often switches on another with a like name
        words = set(paths[0].rpartition(".")[2].split("_")[1:])
        paths += [x for x in draw.shuffled(list(choices)) if words & {*x.split("_")[1:]}][:3]
    needed = [x for x in choices if x.rpartition(".")[2] == mix.always.get(model_type)]
    settings: dict[str, Setting] = {}
    for path in dict.fromkeys([*needed, *paths]):
        choice = draw.choice(choices[path])
        if len(settings) + len(choice) <= _MOST_SETTINGS:
            settings |= {one.path: one for one in choice}
    values = [x for one in settings.values() for x in (one.value, *one.along.values())]
    limit = draw.choice([x for x in LIMITS if x in values] or [_USUAL_LENGTH])
    length = draw.weighted((2 * limit + 3, limit + 1, limit), (6, 2, 1))
    steps = min(draw.choice((0, 1, 3, limit)), length - 1)
    ordered = tuple(settings[path] for path in sorted(settings))
    seed = draw.integer(0, 999)
    return ArchitectureCase(
        model_type, sizes_of(model_type, scale), ordered, scale, seed, length - steps, steps
    )


def architectures(*, model_types: Collection[str] = ()) -> "SearchStrategy[ArchitectureCase]":
    """A tiny causal language model of transformers, with up to four config fields changed.

    Each changes its logits. `model_types` limits the draw to some, such as `["mistral"]`.
    """
    from hypothesis.errors import InvalidArgument

    if isinstance(model_types, str) or not set(model_types) <= language_models().keys():
        raise InvalidArgument(f"model_types={model_types!r} must list causal language models")
    return strategy_of(
        lambda draw: draw_architecture(draw, Mix(dict.fromkeys(sorted(model_types), 1.0)))
    )
