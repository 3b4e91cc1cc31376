"""Runs of ops that optimizers cancel, merge or replace, spelled as their match conditions ask."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.register import gain, idiom, weight

_ROWS, _TOKENS, _IMAGE = (3, 5), (2, 3, 5), (1, 2, 5, 7)


@idiom(_ROWS)
def neutral_arithmetic(x: Tensor) -> Tensor:
    return ((x.exp() * 1.0 + 0.0) / 1.0).log()


@idiom(_TOKENS)
def idle_movements(x: Tensor) -> Tensor:
    y = x.tanh().expand(2, 3, 5).permute(0, 1, 2).neg()
    whole: Tensor = torch.ops.aten.slice(y, 1, 0, 2**63 - 1)
    return whole.to(torch.float32).abs()


@idiom(gain(3, 5), _ROWS)
def product_with_a_reciprocal(x: Tensor, y: Tensor) -> Tensor:
    return torch.tensor(1.0) / x * y


@idiom(gain(3, 5))
def root_of_a_square(x: Tensor) -> Tensor:
    return x.pow(2.0).sqrt()


@idiom(_ROWS, _ROWS)
def clips_in_a_row(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x.relu().clamp(-1.0, 2.0), y.clamp(-1.0, 2.0).relu()


@idiom(_ROWS, _ROWS)
def one_clip_twice(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x.relu().relu(), y.clamp(-1.0, 2.0).clamp(-0.5, 3.0)


@idiom(_ROWS, _ROWS)
def written_clips(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    low, high = torch.tensor(-0.5), torch.tensor(1.0)
    return x.minimum(high).maximum(low), y.maximum(low).minimum(high)


@idiom(_ROWS, _ROWS)
def one_bound_twice(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    low, high = torch.tensor(-0.5), torch.tensor(1.0)
    return x.minimum(high).minimum(weight(5)), y.maximum(low).maximum(weight(5))


@idiom(_ROWS, _ROWS)
def choice_by_a_negation(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x > 0.5).logical_not(), x, y)


@idiom((3, 3))
def constant_mask(x: Tensor) -> Tensor:
    future = torch.tensor([[False, True, True], [False, False, True], [False, False, False]])
    return x.masked_fill(future, -math.inf).softmax(-1)


@idiom(_ROWS, _ROWS)
def constant_choice(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(torch.tensor([True]), x.neg(), y).abs()


@idiom(torch.tensor([[3, -2, 7], [0, 5, 1]], dtype=torch.int32))
def casts_in_a_row(x: Tensor) -> Tensor:
    return x.to(torch.float32).to(torch.float16).to(torch.float32)


@idiom(_ROWS)
def positions_by_cumsum(x: Tensor) -> Tensor:
    return x + torch.ones(3, 5).cumsum(1)


@idiom(_TOKENS)
def common_terms(x: Tensor) -> Tensor:
    return (x * 2.0).sum(1) + (x * 2.0).sum(1)


@idiom(_TOKENS)
def equal_weights(x: Tensor) -> Tensor:
    first, second = (torch.tensor([[0.5, -1.0] * 10] * 5) for _ in range(2))
    return (x @ first).tanh() + x.neg() @ second


@idiom(_IMAGE)
def paddings_in_a_row(x: Tensor) -> Tensor:
    return functional.pad(functional.pad(x, (1, 2)), (0, 0, 1, 1))


@idiom(_IMAGE)
def written_reflection(x: Tensor) -> Tensor:
    return torch.cat((x[..., 1:2], x, x[..., 5:6]), 3)


@idiom(_TOKENS)
def reshapes_in_a_row(x: Tensor) -> Tensor:
    return x.reshape(6, 5).reshape(3, 10)


@idiom(_TOKENS)
def transposes_in_a_row(x: Tensor) -> Tensor:
    return x.permute(1, 0, 2).permute(0, 2, 1)


@idiom(_IMAGE)
def op_between_transposes(x: Tensor) -> Tensor:
    return (x.permute(0, 2, 3, 1) + weight(2)).relu().permute(0, 3, 1, 2)


@idiom((2, 4, 6, 3))
def window_partition(x: Tensor) -> Tensor:
    return x.reshape(2, 2, 2, 3, 2, 3).permute(0, 1, 3, 2, 4, 5).reshape(12, 4, 3)


@idiom((3, 1, 5))
def axis_removed_and_restored(x: Tensor) -> Tensor:
    return x.squeeze(1).unsqueeze(1)


@idiom(_ROWS)
def axes_added_in_a_row(x: Tensor) -> Tensor:
    return x.unsqueeze(0).unsqueeze(2) + weight(5).unsqueeze(0)


@idiom(_ROWS)
def scalar_given_an_axis(x: Tensor) -> Tensor:
    return (x.sum() - 2.0).unsqueeze(0)


@idiom((3, 6))
def halves_by_slices(x: Tensor) -> Tensor:
    return x[:, 0:3] * x[:, 3:6].sigmoid()


@idiom(_TOKENS)
def rows_one_by_one(x: Tensor) -> Tensor:
    return x[:, 0] * x[:, 1] + x[:, 2]


@idiom(_TOKENS)
def rows_by_a_range(x: Tensor) -> Tensor:
    return x.index_select(1, torch.arange(0, 2))


@idiom(_ROWS, _ROWS)
def every_row_overwritten(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_put((torch.tensor([0, 1, 2]),), rows)


@idiom(_ROWS, _ROWS)
def stacked_and_split(x: Tensor, y: Tensor) -> Tensor:
    first, second = torch.stack((x, y)).unbind(0)
    return first - second


@idiom(_TOKENS)
def split_and_joined(x: Tensor) -> Tensor:
    return torch.cat(x.split([2, 3], 2), 2)


@idiom(_ROWS, _ROWS)
def joined_and_split(x: Tensor, y: Tensor) -> Tensor:
    first, second = torch.split(torch.cat((x, y), 1), [5, 5], 1)
    return first - second


@idiom(_ROWS, _ROWS)
def joined_with_its_own_start(x: Tensor, y: Tensor) -> Tensor:
    joined = torch.cat((x, y), 1)
    return torch.cat((joined, joined[:, 0:2]), 1)


@idiom(_IMAGE, _IMAGE)
def written_channel_shuffle(x: Tensor, y: Tensor) -> Tensor:
    return torch.cat((x, y), 1).view(1, 2, 2, 5, 7).transpose(1, 2).reshape(1, 4, 5, 7)


def _interleaved(x: Tensor, y: Tensor, dim: int) -> Tensor:
    shape = [side * (1 + (axis == dim)) for axis, side in enumerate(x.shape)]
    return torch.stack((x, y), dim + 1).reshape(shape)


@idiom(*[(1, 2, 3, 5)] * 4)
def written_pixel_shuffle(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return _interleaved(_interleaved(a, b, 2), _interleaved(c, d, 2), 3)


@idiom((1, 3, 4, 6))
def written_space_to_depth(x: Tensor) -> Tensor:
    return torch.cat([x[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)


@idiom(_ROWS, _ROWS)
def joins_in_a_row(x: Tensor, y: Tensor) -> Tensor:
    return torch.cat((y, torch.cat((x, y), 1), x), 1)


@idiom(_TOKENS)
def summed_axis_restored(x: Tensor) -> Tensor:
    return x.sum(1).unsqueeze(1)


@idiom((2, 3, 4))
def view_between_transposes(x: Tensor) -> Tensor:
    return x.transpose(0, 2).reshape(2, 2, 3, 2).permute(3, 0, 2, 1)


@idiom((3, 1, 4))
def transpose_that_moves_nothing(x: Tensor) -> Tensor:
    return x.transpose(0, 1).reshape(6, 2)


@idiom((3, 6))
def halves_by_their_lengths(x: Tensor) -> Tensor:
    return x.narrow(1, 0, 3) * x.narrow(1, 3, 3).sigmoid()
