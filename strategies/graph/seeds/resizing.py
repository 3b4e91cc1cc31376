"""Changes to the sizes of a whole sketch. The result may not run: its replay tells."""

from collections.abc import Callable
from typing import Any

from torch.utils import _pytree as pytree

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Node
from parityfuzz.ops.dtypes import FLOATS
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.seeds.sketch import Sketch
from parityfuzz.strategies.graph.variants import AXES

# Arguments, by their names in torch's schemas.
SIZES = frozenset(
    (
        *("size", "sizes", "shape", "normalized_shape", "output_size", "split_size"),
        *("split_sizes", "groups", "num_groups", "start", "end", "length"),
    )
)
_LARGE, _SMALL = 16, 4
_FAR = 1 << 40  # an end past this is open


def _mapped(
    sketch: Sketch, names: frozenset[str], change: Callable[[int], int]
) -> tuple[Node, ...]:
    def mapped(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(mapped, value))
        return change(value) if type(value) is int and value < _FAR else value

    return tuple(
        replace(node, args={k: mapped(v) if k in names else v for k, v in node.args.items()})
        for node in sketch.nodes
    )


def _with_sizes(sketch: Sketch, change: Callable[[int], int]) -> Sketch:
    blanks = {k: replace(b, shape=tuple(map(change, b.shape))) for k, b in sketch.blanks.items()}
    return Sketch(blanks, _mapped(sketch, SIZES, change), sketch.outputs)


def _sizes(sketch: Sketch) -> list[int]:
    given = [value for node in sketch.nodes for key, value in node.args.items() if key in SIZES]
    sizes = pytree.tree_leaves([given, [blank.shape for blank in sketch.blanks.values()]])
    return sorted({size for size in sizes if type(size) is int and 1 < size < _FAR})


def _scaled(sketch: Sketch, unit: int, new: int) -> Sketch:
    """Its multiples change with it, as a layer's width does with that of its heads."""
    return _with_sizes(sketch, lambda size: size if size % unit else size // unit * new)


def another_size(draw: Draw, sketch: Sketch) -> Sketch:
    unit = draw.choice(_sizes(sketch) or [2])
    return _scaled(sketch, unit, draw.choice((1, 1, 2, 3, 4, 8, 16, unit + 1)))


def equal_sides(draw: Draw, sketch: Sketch) -> Sketch:
    """So that a pass which mixes up two axes still gives a result."""
    side = draw.integer(2, 4)
    return _with_sizes(sketch, lambda size: side if size > 1 else size)


def another_rank(draw: Draw, sketch: Sketch) -> Sketch:
    """Further leading axes on each input, or one fewer."""
    lead = tuple(draw.integer(1, 2) for _ in range(draw.choice((1, 1, 2, 0))))
    blanks = {
        name: replace(blank, shape=(*lead, *blank.shape) if lead else blank.shape[1:])
        for name, blank in sketch.blanks.items()
        if not blank.is_const
    }
    shift = (len(lead) or -1) * draw.chance(0.7)
    nodes = _mapped(sketch, AXES - {"dims"}, lambda dim: dim if dim < 0 else dim + shift)
    return Sketch(sketch.blanks | blanks, nodes, sketch.outputs)


def fitted(sketch: Sketch, old: tuple[int, ...], new: tuple[int, ...]) -> Sketch:
    """For an input that has the shape `new` in place of `old`."""
    sides = dict(zip(old, new, strict=True)) | {1: 1}
    return _with_sizes(sketch, lambda size: sides.get(size, size))


def shrunk(sketch: Sketch) -> Sketch:
    """A piece of a real model, at the size of a test."""
    while large := [size for size in _sizes(sketch) if size > _LARGE]:
        sketch = _scaled(sketch, large[0], _SMALL)
    return _with_small_indices(sketch)


def narrowed(sketch: Sketch) -> Sketch:
    """A block of a tiny model, whose widths are multiples of 8, at a quarter of those."""
    return _with_small_indices(_scaled(sketch, 8, 2))


def _with_small_indices(sketch: Sketch) -> Sketch:
    indices = {
        name: replace(blank, low=0, high=min(blank.high, _SMALL - 1), numbers=())
        for name, blank in sketch.blanks.items()
        if blank.dtype not in FLOATS and blank.high >= _SMALL
    }
    return replace(sketch, blanks=sketch.blanks | indices)


RESIZINGS = (another_size, equal_sides, another_rank)
