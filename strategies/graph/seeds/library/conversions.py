"""Runs of ops that a converter must spell in another way before its runtime can take them."""

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.register import idiom, weight

_IDS = torch.tensor([2, 0, 4])


@idiom((2, 5, 3), (2, 2, 3))
def slice_overwritten(x: Tensor, part: Tensor) -> Tensor:
    return x.slice_scatter(part, 1, 1, 3)


@idiom(_IDS)
def rows_by_computed_indices(ids: Tensor) -> Tensor:
    return weight(5, 7).index_select(0, 4 - ids)


@idiom(_IDS)
def integers_by_one_hot(ids: Tensor) -> Tensor:
    return functional.one_hot(ids, 5) @ torch.tensor([[3, 1], [4, 1], [5, 9], [2, 6], [5, 3]])
