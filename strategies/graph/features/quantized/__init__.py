"""Quantized graphs: PT2E's quantize and dequantize ops, alone and around other ops."""

from parityfuzz.ops import grids
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.features.quantized import blocks, ops
from parityfuzz.strategies.graph.recipe import RECIPES, Recipe

OPS = ops.NAMES
_STEP_SHARE, _BLOCK_SHARE = 0.6, 0.8


def next_recipe(g: Builder, draw: Draw) -> Recipe | None:
    """The first step of a quantized graph, and most of the others. None leaves a step to chance."""
    if any(map(grids.has_grid, g.nodes)) and not draw.chance(_STEP_SHARE):
        return None
    if draw.chance(_BLOCK_SHARE):
        return RECIPES[blocks.NAME]
    names = [name for name in OPS if name in g.knobs.plan.odds.recipes] or list(OPS)
    return RECIPES[draw.weighted(names, [RECIPES[name].weight for name in names])]
