"""Shapes and memory layouts."""

import functools
import itertools
import math
from typing import TYPE_CHECKING, NamedTuple

from parityfuzz.cases.graph import Layout
from parityfuzz.strategies.draw import Draw, strategy_of

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Shape = tuple[int, ...]

MAX_RANK = 6
_RANK_WEIGHTS = {1: 2.0, 2: 4.0, 3: 4.0, 4: 5.0, 0: 0.4, 5: 30.0, 6: 12.0}
_LONGEST_SIDE = (0, 9, 7, 5, 4, 3, 3)  # by rank, so that a tensor has tens of elements
# Around the widths of vectors, tiles and chunks, where a kernel changes its path or has a tail.
_BOUNDARIES = (33, 8, 16, 17, 31, 32, 37, 63, 64, 65, 127, 128, 129, 255, 256, 257)
_FAR_BOUNDARIES = (513, 1023, 1024, 1025, 2049, 4097, 8193, 16385, 32768, 32769, 32769)
# Inductor splits from 512 elements a thread, and torch's and ExecuTorch's kernels from 32,768.
_SPLIT_SIZES = (3000, 9000, 36000, 36000, 70000, 130000)


class ShapeOdds(NamedTuple):
    """How often a shape has each rare flavour."""

    empty: float = 0.0
    boundary: float = 0.0


def draw_shape(
    draw: Draw,
    min_rank: int,
    max_rank: int,
    odds: ShapeOdds,
    *,
    spatial: int = 0,
    max_elements: int = 1 << 17,
) -> Shape:
    """A small shape. Its last `spatial` axes are long enough for a window to slide along."""
    # First, so that they keep their place among the choices while Hypothesis shrinks the rank.
    long, empty = draw.chance(odds.boundary), draw.chance(odds.empty)
    rank = draw.cumulative(*_rank_table(min_rank, max_rank))
    if not rank:
        return ()
    longest = _LONGEST_SIDE[rank]
    if draw.chance(0.15):  # with equal sides, a wrong axis is a wrong value and not an error
        sides = [draw.integer(2, longest)] * rank
    else:
        sides = [draw_side(draw, longest) for _ in range(rank)]
        for axis in range(max(0, rank - spatial), rank):
            sides[axis] += draw.integer(0, 5 if spatial < 3 else 2)
    if long:
        _batch_one_axis(draw, sides, max_elements)
    if empty:
        sides[draw.integer(0, rank - 1)] = 0
    return tuple(sides)


@functools.cache
def _rank_table(min_rank: int, max_rank: int) -> tuple[list[int], list[float]]:
    ranks = [rank for rank in _RANK_WEIGHTS if min_rank <= rank <= max_rank]
    return ranks, list(itertools.accumulate(_RANK_WEIGHTS[rank] for rank in ranks))


def draw_side(draw: Draw, longest: int = 5) -> int:
    side = draw.integer(6, 3 * longest + 3) // 3  # a third as many ones as of any other length
    return 1 if side > longest else side


def draw_boundary(draw: Draw, longest: int) -> int:
    sides = _FAR_BOUNDARIES if longest > 1024 and draw.chance(0.25) else _BOUNDARIES
    return draw.choice([side for side in sides if side <= longest] or [longest])


def _batch_one_axis(draw: Draw, sides: list[int], max_elements: int) -> None:
    axis = draw.integer(0, len(sides) - 1) if draw.chance(0.6) else len(sides) - 1
    long = draw_boundary(draw, max_elements)
    sides[axis] = 1
    while math.prod(sides) * long > min(max_elements, max(1024, 2 * long)):
        sides[sides.index(max(sides))] -= 1
    sides[axis] = long


def enlarged(draw: Draw, shape: Shape, max_elements: int) -> Shape:
    """Some of its axes grow, until a kernel would split it among its threads."""
    if not shape or 0 in shape:
        return shape
    sides, goal = list(shape), min(draw.choice(_SPLIT_SIZES), max_elements)
    axes = draw.shuffled(range(len(sides)))[: draw.integer(1, len(sides))]
    for left, axis in zip(range(len(axes), 0, -1), axes, strict=True):
        sides[axis] = max(sides[axis], int(sides[axis] * (goal / math.prod(sides)) ** (1 / left)))
    return tuple(sides)


def draw_broadcastable(draw: Draw, shape: Shape) -> Shape:
    """A shape that broadcasts to `shape`."""
    if not shape or not draw.chance(0.55):
        return shape
    kept = shape[draw.integer(0, len(shape)) :] if draw.chance(0.5) else shape
    return tuple(1 if draw.chance(0.35) else side for side in kept)


def draw_divisor(draw: Draw, number: int) -> int:
    """A divisor of a positive `number`: a proper one, more often than not."""
    small = [d for d in range(2, math.isqrt(number) + 1) if number % d == 0]
    if not small or draw.chance(0.2):
        return draw.choice((1, number))
    divisor = draw.choice(small)
    return number // divisor if draw.chance(0.5) else divisor


def draw_factors(draw: Draw, number: int, count: int) -> Shape:
    """`count` sides, at least one, whose product is `number`."""
    if not number:
        return tuple(draw.shuffled([0, *(draw_side(draw, 3) for _ in range(count - 1))]))
    sides, prime = [1] * count, 2
    while number > 1:
        if number % prime:
            prime = prime + 1 if prime * prime < number else number
        else:
            number //= prime
            spread = 1 in sides and not draw.chance(0.3)
            sides[sides.index(1) if spread else draw.integer(0, count - 1)] *= prime
    return tuple(draw.shuffled(sides))


def draw_layout(draw: Draw, rank: int) -> Layout:
    """Transposed, channels-last or in any order, and at times at an offset in its storage."""
    order = row_major = tuple(range(rank))
    if rank > 1 and draw.chance(0.8):
        transposed, channels_last = (*row_major[:-2], rank - 1, rank - 2), (0, *row_major[2:], 1)
        order = channels_last if rank > 3 and draw.chance(0.6) else transposed
        if draw.chance(0.2):
            order = tuple(draw.shuffled(row_major))
    offset = draw.choice((1, 2, 3, 5, 16)) if draw.chance(0.35) else 0
    return Layout(() if order == row_major else order, offset)


def tensor_shapes(
    *, min_rank: int = 0, max_rank: int = MAX_RANK, allow_empty: bool = True
) -> "SearchStrategy[Shape]":
    """Small shapes with size-1, size-0 and equal axes, and at times one axis of up to 2**15 + 1
    elements that ends at, or just past, a vector or tile boundary.
    """
    require_range("rank", min_rank, max_rank, 0, MAX_RANK)
    odds = ShapeOdds(empty=0.1 if allow_empty else 0.0, boundary=0.15)
    return strategy_of(lambda draw: draw_shape(draw, min_rank, max_rank, odds))


def layouts(rank: int = 4) -> "SearchStrategy[Layout]":
    """Ways for a tensor of `rank` dims to lie in its storage. They shrink to contiguous.

    `order` lists the dims from outermost to innermost (empty means row-major), and `offset` counts
    the elements before the first.
    """
    from hypothesis.errors import InvalidArgument

    if type(rank) is not int or rank < 0:
        raise InvalidArgument(f"rank={rank!r} must be an integer, at least 0")
    return strategy_of(lambda draw: draw_layout(draw, rank))


def require_range(what: str, low: int, high: int, least: int, most: int) -> None:
    """Check a strategy's pair of arguments `min_WHAT` and `max_WHAT`."""
    from hypothesis.errors import InvalidArgument

    for name, bound in ((f"min_{what}", low), (f"max_{what}", high)):
        if type(bound) is not int or not least <= bound <= most:
            raise InvalidArgument(f"{name}={bound!r} must be an integer from {least} to {most}")
    if low > high:
        raise InvalidArgument(f"min_{what}={low} is greater than max_{what}={high}")
