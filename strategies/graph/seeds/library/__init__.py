"""The built-in seeds: blocks of real architectures, and the idioms that passes look for."""

import functools
import random

import torch

from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.seeds.library import (  # noqa: F401  (the models)
    architectures,
    conversions,
    encoders,
    fusions,
    simplifications,
)
from parityfuzz.strategies.graph.seeds.library.register import MODELS, normal
from parityfuzz.strategies.graph.seeds.sketch import Sketch, Trace, cut
from parityfuzz.strategies.graph.seeds.tracing import piece, trace


@functools.cache
def traced(name: str) -> Trace:
    function, inputs, _ = MODELS[name]
    return trace(function, [x if isinstance(x, torch.Tensor) else normal(x) for x in inputs])


def built_in(draw: Draw, run: int, turn: int) -> Sketch:
    """They take turns, in an order of the run's own. A block has one more, for a piece of it."""
    name, is_piece = _turns(run)[turn % len(_turns(run))]
    return piece(draw, traced(name)) if is_piece else cut(traced(name))


@functools.lru_cache(1)
def _turns(run: int) -> list[tuple[str, bool]]:
    turns = [(name, False) for name in MODELS]
    turns += [(name, True) for name, model in MODELS.items() if model.is_block]
    random.Random(run).shuffle(turns)
    return turns


def turn_count() -> int:
    return len(_turns(0))
