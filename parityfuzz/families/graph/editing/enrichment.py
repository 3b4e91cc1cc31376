"""Edits that undo a reduction. A tiny case hides a bug, or follows a law, by mere chance."""

import math
from collections.abc import Callable, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf
from parityfuzz.families.graph.editing import edits, shape_edits
from parityfuzz.families.graph.editing.leaf_edits import is_floating, mapped

Refill = Callable[[Tensor, Tensor], Tensor]  # from the old values and normal noise

LONGEST_GROWN = 5
_MOST_ELEMENTS = 600


def far_from_zero(old: Tensor, noise: Tensor) -> Tensor:
    """Where sums cancel."""
    return 3000.7 + noise


REFILLS: tuple[Refill, ...] = (
    lambda old, noise: noise,
    lambda old, noise: -old,
    lambda old, noise: old * 9 + noise,
    far_from_zero,
)


def grown(graph: Graph) -> Graph:
    """With each short axis a little longer, where torch accepts that."""
    for axis in list(shape_edits.axes_of(graph))[:16]:
        if 0 < shape_edits.axes_of(graph)[axis] < LONGEST_GROWN - 1:
            for larger in shape_edits.with_size(graph, axis, LONGEST_GROWN - 1 + axis[1] % 2)[:1]:
                if all(math.prod(leaf.value.shape) <= _MOST_ELEMENTS for leaf in larger.leaves):
                    graph = larger
    return graph


def refilled(graph: Graph, refill: Refill) -> Graph:
    """With other values in its float inputs, or in its consts where it has no such input."""
    floats = [*filter(is_floating, graph.inputs)] or filter(is_floating, graph.consts)
    return edits.with_leaves(graph, (_refilled(leaf, refill, i) for i, leaf in enumerate(floats)))


def with_rounds(graph: Graph, refills: Sequence[Refill]) -> Graph:
    """With one more round for each refill, so that one compile tries them all."""
    leaves = (
        replace(leaf, reruns=tuple(_values(leaf, refill, seed) for refill in refills))
        for seed, leaf in enumerate(filter(is_floating, graph.inputs))
    )
    return edits.with_leaves(graph, leaves) if len(graph.rounds) == 1 else graph


def _values(leaf: Leaf, refill: Refill, seed: int) -> Array:
    return _refilled(leaf, refill, seed).value


def _refilled(leaf: Leaf, refill: Refill, seed: int) -> Leaf:
    """NaN and the infinities stay where they are."""

    def change(old: Tensor) -> Tensor:
        noise = torch.randn(old.shape, generator=torch.Generator().manual_seed(seed))
        return torch.where(old.isfinite(), refill(old, noise).to(old.dtype), old)

    return mapped(leaf, change)
