"""Transforms, factorizations and recurrences, whose errors follow a tensor's largest element.

The replicas perturb each operand by that much, so a tolerance grows with the condition number.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.oracles.graph.leeway.assessment import Leeway
from parityfuzz.oracles.graph.rounding import Error, Noise, largest
from parityfuzz.oracles.graph.values import EVERYWHERE, SAFETY, Allowed, Call, widened

# Of the largest element. Past this, the error is no longer linear in that of the operands, and
# the replicas bound nothing: the matrix is nearly singular, or two eigenvalues nearly meet.
_LINEAR_SHARE = 0.05
_LEAST_SIZE = 1e-30  # so that the vectors of a zero matrix, which may be any, move too


def perturbed(rows: Tensor, error: Error, noise: Noise) -> Tensor:
    """The rows of an operand."""
    return noise.applied(rows, 0.0, error.backward * max(largest(rows[0]), _LEAST_SIZE))


def noisy(call: Call, rows: Tensor, error: Error, noise: Noise) -> Tensor:
    """The rows of a result."""
    return noise.applied(rows, 0.0, error.forward * _size(call, rows[0]) + error.absolute)


def _size(call: Call, result: Tensor) -> float:
    """A recurrent layer's gate is off by a rounding of 1, and then multiplies the state."""
    states = (x for name, x in zip(call.arg_names, call.operands, strict=True) if name == "hx")
    least = 1.0 if call.op.adds_to_one else _LEAST_SIZE
    return max(largest(result), least, *(largest(state.eager) for state in states))


def add_leeway(
    call: Call,
    results: Sequence[Tensor],
    stacks: Sequence[Tensor | None],
    leeways: Sequence[Leeway],
    noise: Noise,
) -> None:
    """Masks what is ill-conditioned, and gives the replicas in `stacks` every choice of signs."""
    axes = dict(call.op.open_signs)
    signs = _signs(call.operands[0].eager, noise) if axes else None
    for position, (result, rows, leeway) in enumerate(zip(results, stacks, leeways, strict=True)):
        if rows is None or not result.numel():
            continue
        seen = torch.cat([rows, widened(result)[None]])
        seen = seen.abs() if position in axes else seen
        spread = (seen - seen[0]).abs().nan_to_num(0.0, 0.0).amax(0)
        if signs is not None and position in axes:
            free = _turn(rows, signs, axes[position])
            spread.masked_fill_(free, 0.0)
            leeway.add_mask(EVERYWHERE if result.is_complex() else free)  # any phase will do
        if spread.max() > _LINEAR_SHARE * _size(call, rows[0]):
            leeway.add_mask(EVERYWHERE)
        if position in axes and leeway.mask is not None:
            tolerance = (spread * SAFETY).masked_fill(leeway.mask, math.inf)
            leeway.allowed = Allowed(torch.stack([rows[0], -rows[0]]), tolerance)


def _signs(matrix: Tensor, noise: Noise) -> Tensor:
    """One for each replica, matrix and vector. The factors share them, so their product stays."""
    shape = (*matrix.shape[:-2], min(matrix.shape[-2:]))
    return noise.jitter(shape).sign().expand(noise.replicas, *shape)


def _turn(rows: Tensor, signs: Tensor, axis: int) -> Tensor:
    """Applies `signs` along `axis`. Returns the further vectors, which only complete a basis."""
    count = signs.shape[-1]
    rows[1:].narrow(axis, 0, count).mul_(signs.unsqueeze(-3 - axis))
    free = torch.arange(rows.shape[axis]) >= count
    return free.view(-1, *[1] * (-1 - axis))
