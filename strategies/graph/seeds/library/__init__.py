"""The built-in seeds: the idioms that passes look for, and blocks of real architectures."""

import functools
import random
from collections.abc import Sequence

import torch

from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.architectures.blocks import drawn_block, whole_block
from parityfuzz.strategies.graph.architectures.index import shipped
from parityfuzz.strategies.graph.seeds.library import (  # noqa: F401  (the models)
    conversions,
    encoders,
    fusions,
    simplifications,
)
from parityfuzz.strategies.graph.seeds.library.register import MODELS, normal
from parityfuzz.strategies.graph.seeds.sketch import Sketch, Trace, cut
from parityfuzz.strategies.graph.seeds.tracing import trace

_TURNS_OF_BLOCKS = 32  # in each round of the idioms
_NAMED_BLOCKS = 16


@functools.cache
def traced(name: str) -> Trace:
    function, inputs = MODELS[name]
    return trace(function, [x if isinstance(x, torch.Tensor) else normal(x) for x in inputs])


def built_in(draw: Draw, run: int, turn: int) -> Sketch:
    """They take turns, in an order of the run's own. A block's turn goes to any block."""
    name = _turns(run)[turn % len(_turns(run))]
    return cut(traced(name)) if name else drawn_block(draw, is_piece=draw.chance(0.5))


def idioms(run: int, numbers: Sequence[int]) -> list[Sketch]:
    """Numbered from the last turn, so that those which wait longest for one come first."""
    names = [name for name in reversed(_turns(run)) if name]
    return [cut(traced(names[number])) for number in numbers if number < len(names)]


@functools.cache
def named() -> dict[str, Sketch]:
    """Each idiom, and the blocks that most models have."""
    blocks = {block.name: whole_block(block) for block in shipped().seeds[:_NAMED_BLOCKS]}
    return {name: cut(traced(name)) for name in MODELS} | blocks


@functools.lru_cache(1)
def _turns(run: int) -> list[str]:
    turns = [*MODELS, *[""] * _TURNS_OF_BLOCKS]
    random.Random(run).shuffle(turns)
    return turns
