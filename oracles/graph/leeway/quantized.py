"""Quantized values: one step where rounding decides it, and what an integer kernel may round."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import grids
from parityfuzz.ops.op import Rounding
from parityfuzz.oracles.graph.leeway import flips
from parityfuzz.oracles.graph.rounding import Noise, declared, held_as, limits_of, unit_of
from parityfuzz.oracles.graph.values import (
    EVERYWHERE,
    SAFETY,
    Call,
    Spacing,
    differ,
    either,
    widened,
)

# Of a step. An integer kernel rescales by a fixed-point factor, and breaks ties as it likes.
_REQUANTIZATION = 2.0**-6


def rows_and_mask(
    call: Call, result: Tensor, precision: Precision, noise: Noise
) -> tuple[Tensor | None, Tensor | None]:
    """Of a quantize or dequantize call. torch's kernels for these take no float64."""
    x, *parameters = call.operands
    if not result.numel():
        return None, None
    if any(operand.is_masked_somewhere for operand in parameters):
        return None, EVERYWHERE
    scale, zero_point = (_parameter(call, names) for names in (grids.SCALES, grids.ZERO_POINTS))
    if call.op.rounding is Rounding.DEQUANTIZE:
        return _dequantized(call, result, scale, zero_point, precision, noise), x.mask()
    rows = _quantized(call, result, scale, zero_point, precision, noise)
    return rows, either(x.mask(), (x.rows()[0] / scale[0]).isnan())


def _parameter(call: Call, names: Sequence[str]) -> Tensor:
    """Rows that broadcast to those of the call's first operand."""
    shape = call.operands[0].eager.shape
    if operand := next(filter(None, map(call.operand, names)), None):
        rows = operand.rows()
    else:
        rows = torch.tensor([call.attribute(names[0]) or 0], dtype=torch.float64)
    if rows[0].numel() == 1:
        return rows.reshape(len(rows), *[1] * len(shape))
    return rows.reshape(len(rows), *grids.parameter_shape(call.name, shape, call.attribute("axis")))


def _scale_error(scale: Tensor, dtype: torch.dtype, precision: Precision) -> Tensor:
    """The relative error of a product with `scale` or its inverse, as the target holds those."""
    limits = limits_of(dtype, precision)
    unit = max(unit_of(dtype, precision), precision.relative)
    underflow = limits.tiny * limits.eps / scale.abs()
    return torch.where(
        grids.is_power_of_two(scale) & (scale >= limits.tiny), 0, 3 * unit + underflow
    )


def _dequantized(
    call: Call,
    result: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    precision: Precision,
    noise: Noise,
) -> Tensor | None:
    rows = (call.operands[0].rows() - zero_point) * scale
    is_rounded = differ(widened(rows[0].to(held_as(result.dtype, precision))), rows[0])
    error = _scale_error(scale[0], result.dtype, precision)
    error = error.maximum(is_rounded * 2 * widened(torch.tensor(unit_of(result.dtype, precision))))
    # Eager torch is no guide with zero points of 8 bits, which it subtracts in their own dtype.
    is_exact = len(rows) == 1 and not error.any() and not differ(rows[0], widened(result)).any()
    absolute = _merging_error(call) + _declared_steps(call, precision) * float(scale.abs().max())
    return None if is_exact and not absolute else noise.applied(rows, error, absolute)


def _declared_steps(call: Call, precision: Precision) -> float:
    """A target that computes from the ends of the grid errs by a share of its whole range."""
    if not (share := declared(call, precision.per_op)):
        return 0.0
    grid = grids.Grid.of(call.eager_arguments())
    return share * (grid.high - grid.low)


def _merging_error(call: Call) -> float:
    """Of a value that went from one grid straight onto another. Optimizers merge the two.

    That may move it by a step of the later grid. To lose a coarser grid is to compute other values.
    """
    earlier, own = call.operands[0].storage.spacing, spacing(call)
    if not earlier or not own or earlier.is_sum or earlier == own:
        return 0.0
    return (min(earlier.step, own.step) + own.step) / 2


def _quantized(
    call: Call,
    result: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    precision: Precision,
    noise: Noise,
) -> Tensor | None:
    x, grid = call.operands[0], grids.Grid.of(call.eager_arguments())
    if grid.dtype.is_floating_point:  # float8, whose steps are not even: it is held to eager torch
        return None
    # Past these bounds, no honest error brings a value back into the range.
    far = 4.0 * (grid.high - grid.low)
    steps = (x.rows() / scale).nan_to_num(0.0)
    centre, eager = steps[0], (widened(x.eager) / scale[0]).nan_to_num(0.0)
    spread = (steps - centre).abs().amax(0).maximum((eager - centre).abs())
    slack = (centre.abs() + zero_point[0].abs()) * _scale_error(scale[0], x.eager.dtype, precision)
    reach = SAFETY * (spread + slack) + _REQUANTIZATION * x.storage.computed
    reach = reach.nan_to_num(0.0) + _declared_steps(call, precision)
    ends = torch.stack([centre - reach, centre + reach]).clamp(-far, far).round()
    whole = steps.clamp(-far, far).round()
    # Where eager torch saturates, its integer does not tell which whole number it had.
    is_inside = (result.long() > grid.low) & (result.long() < grid.high)
    outcomes = [flips.Flip(ends), flips.Flip((widened(result) - zero_point[0])[None], is_inside)]
    whole = flips.taken(whole, outcomes, noise, by_steps=True)
    rows = (whole + zero_point).clamp(grid.low, grid.high).to(result.dtype)
    return rows.expand(noise.replicas + 1, *result.shape) if differ(rows, result).any() else None


def spacing(call: Call) -> Spacing | None:
    """Of the integers in which a fused kernel holds the result of `call`, if it can."""
    rounding = call.op.rounding
    if rounding is Rounding.DEQUANTIZE:
        scale, zero_point, *_ = grids.Grid.of(call.eager_arguments())
        return Spacing(float(scale.abs().max()), float(zero_point[0])) if scale.numel() else None
    known = [operand.storage.spacing for operand in call.operands if operand.storage.spacing]
    if rounding in (Rounding.COPY, Rounding.QUANTIZE):  # integers keep that of their source
        return max(known, default=None)
    factors = call.operands[-2:] if call.operand("self") else call.operands[:2]
    steps = [operand.storage.spacing.step for operand in factors if operand.storage.spacing]
    if rounding is Rounding.CONTRACTION and len(steps) == 2:
        return Spacing(math.prod(steps), is_sum=True)
    return None


def bias_error(call: Call) -> float:
    """An integer kernel rounds a float bias to the spacing of the sum of products that it joins."""
    sums = []
    if call.op.rounding is Rounding.CONTRACTION and len(call.operands) > 2:
        sums = [spacing(call)]
    elif call.op.rounding is Rounding.SUM:
        sums = [operand.storage.spacing for operand in call.operands]
    return max((one.step / 2 for one in sums if one and one.is_sum), default=0.0)
