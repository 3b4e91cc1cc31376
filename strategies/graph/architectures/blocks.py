"""The blocks of the exported architectures, as seeds."""

import functools
import itertools
from collections.abc import Iterable

from parityfuzz.cases.graph import Node
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.architectures.index import Architecture, SeedBlock, shipped
from parityfuzz.strategies.graph.seeds.resizing import narrowed
from parityfuzz.strategies.graph.seeds.sketch import Sketch, seed_call, tamed
from parityfuzz.strategies.graph.seeds.tracing import linked


def drawn_block(draw: Draw, *, is_piece: bool) -> Sketch:
    """One that many models have comes more often, though not in proportion."""
    block = draw.cumulative(shipped().seeds, _running_odds())
    architecture = Architecture(shipped(), block.model)
    positions = usable(architecture, range(block.start, block.stop))
    if is_piece:
        positions = [positions[at] for at in linked(draw, architecture.cut(positions).nodes)]
    return sketch_of(architecture, positions, is_narrowed=block.is_narrowed)


def whole_block(block: SeedBlock) -> Sketch:
    architecture = Architecture(shipped(), block.model)
    positions = usable(architecture, range(block.start, block.stop))
    return sketch_of(architecture, positions, is_narrowed=block.is_narrowed)


@functools.cache
def _running_odds() -> list[float]:
    return list(itertools.accumulate(block.models**0.5 for block in shipped().seeds))


def usable(architecture: Architecture, positions: Iterable[int]) -> list[int]:
    return [at for at in positions if seed_call(architecture.call(at).node)]


def sketch_of(architecture: Architecture, positions: list[int], *, is_narrowed: bool) -> Sketch:
    nodes, leaves, outputs, _ = architecture.cut(positions)
    calls = tuple[Node, ...](filter(None, map(seed_call, nodes)))
    sketch = tamed(Sketch({name: leaf.blank for name, leaf in leaves.items()}, calls, outputs))
    return narrowed(sketch) if is_narrowed else sketch
