"""Which elements of a result honest back ends need not agree on, and how such doubt spreads."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.ops import aten
from parityfuzz.ops.op import Rounding
from parityfuzz.oracles.graph.rounding import Noise
from parityfuzz.oracles.graph.undefined import EVERYWHERE
from parityfuzz.oracles.graph.values import Call, Value, differ, either, is_real, widened

Masks = list[Tensor | None]

INDEX_ARGUMENTS = ("index", "indices", "mask", "condition", "repeats")
_KEEP_NAN_IN_PLACE = (Rounding.COPY, Rounding.MAX_POOL, Rounding.CONTRACTION)


def inherited(call: Call, results: Sequence[Tensor]) -> Masks:
    """For each result, the elements that depend on a doubtful or ambiguous operand."""
    sources = [
        _nonempty(either(operand.doubt(), _ambiguous(call, arg_name, operand)))
        for arg_name, operand in zip(call.arg_names, call.operands, strict=True)
    ]
    if call.op.rounding is Rounding.CONSTANT or all(source is None for source in sources):
        return [None] * len(results)
    masks = [
        torch.zeros(operand.eager.shape, dtype=torch.bool) if source is None else source
        for source, operand in zip(sources, call.operands, strict=True)
    ]
    try:
        spread = _spread(call, masks, results)
        return [mask.expand(result.shape) for mask, result in zip(spread, results, strict=True)]
    except aten.REJECTIONS:  # an overload that the rules do not fit
        return [EVERYWHERE] * len(results)


def _nonempty(mask: Tensor | None) -> Tensor | None:
    return mask if mask is not None and mask.any() else None


def _ambiguous(call: Call, arg_name: str, operand: Value) -> Tensor | None:
    """Elements that are certain, but that equivalent formulas for this op treat differently."""
    name, tensor = call.name, operand.eager
    if not tensor.is_floating_point():
        return None
    if call.op.reads_sign_of_zero == arg_name and operand.storage.computed:
        return operand.rows()[0].abs() <= operand.reach()
    if name == "pow" and arg_name == "self" and operand.storage.computed:
        exponent = torch.as_tensor(call.eager_arguments()["exponent"])
        return tensor.isinf() | ((tensor == 0) & (exponent < 0).any())
    # These may or may not multiply an element by a weight of zero.
    weighs = call.op.rounding is Rounding.INTERPOLATION or (
        call.op.rounding is Rounding.ATTENTION and arg_name != "attn_mask"
    )
    if weighs or (name == "convolution" and arg_name == "weight"):
        return ~tensor.isfinite()
    return tensor.isinf() if call.op.infinity_is_ambiguous else None


def _spread(call: Call, masks: list[Tensor], results: Sequence[Tensor]) -> Sequence[Tensor]:
    name, everywhere = call.name, [EVERYWHERE] * len(results)
    by_name = dict(zip(call.arg_names, masks, strict=True))
    if name == "where":
        chosen = call.operands[call.arg_names.index("condition")].eager.bool()
        then, otherwise = (by_name.get(arg_name, ~EVERYWHERE) for arg_name in ("self", "other"))
        return [torch.where(chosen, then, otherwise) | by_name["condition"]]
    if name in ("to", "copy"):
        return [by_name.get("src", masks[0])]
    if call.pointwise:
        return [torch.stack(torch.broadcast_tensors(*masks)).any(0)] * len(results)
    if any(
        arg_name in INDEX_ARGUMENTS and m.any()
        for arg_name, m in zip(call.arg_names, masks, strict=True)
    ):
        return everywhere
    if name == "convolution" and by_name["weight"].any():
        return everywhere
    if call.op.spreads_nan or call.op.rounding in _KEEP_NAN_IN_PLACE:
        poisoned = [
            operand.eager
            if arg_name in INDEX_ARGUMENTS
            else torch.where(mask, math.nan, 1.0).double()
            for arg_name, operand, mask in zip(call.arg_names, call.operands, masks, strict=True)
        ]
        marked = call.run(poisoned, call.wide_changes())
        return [(result if is_real(result) else marked[0]).isnan() for result in marked]
    axes = call.attribute("dim")
    if len(masks) == 1 and axes not in (None, []) and masks[0].ndim:
        along = masks[0].any(axes, keepdim=True)
        return [along if r.ndim == along.ndim else along.reshape(r.shape) for r in results]
    return everywhere


def at_edges(call: Call, results: Sequence[Tensor], noise: Noise) -> Masks:
    """Where operands anywhere within their reach give another integer, step or kind of number."""
    probes = [_probes(call, position, noise) for position in range(len(call.operands))]
    masks: Masks = []
    for result, rows in zip(results, call.run_rows(probes, call.wide_changes()), strict=True):
        if is_discrete(call, result):
            masks.append(differ(rows, rows[:1]).any(0))
        else:
            masks.append(of_other_kind(rows, rows[0]).any(0))
    if call.name in ("eq", "ne") and len(call.operands) > 0:
        first, *others = call.operands
        other = others[0].rows()[0] if others else call.attribute("other")
        reach = first.reach() + (others[0].reach() if others else 0)
        masks[0] = either(masks[0], ((first.rows()[0] - other).abs() <= reach) & (reach > 0))
    return masks


def by_narrowed_scalars(call: Call, result: Tensor, held: torch.dtype) -> Tensor | None:
    """Where a jump moves once the target has rounded the op's scalars to the dtype `held`."""
    if not (is_discrete(call, result) or call.name in ("threshold", "hardshrink")):
        return None
    arg_names = [
        arg_name
        for arg_name in ("other", "threshold", "lambd")
        if type(call.attribute(arg_name)) is float
    ]
    rounded = {
        arg_name: torch.tensor(call.attribute(arg_name), dtype=held).item()
        for arg_name in arg_names
    }
    return differ(call.run([operand.eager for operand in call.operands], rounded)[0], result)


def by_promoted_integers(call: Call, result: Tensor, held: torch.dtype) -> Tensor | None:
    """Where an integer operand overflows once the target has promoted it to the dtype `held`."""
    if not (call.pointwise and result.is_floating_point()):
        return None
    mask = None
    for operand in call.operands:
        if not is_real(operand.eager):
            mask = either(mask, operand.eager.to(held).isinf().expand(result.shape))
    return mask


def is_discrete(call: Call, result: Tensor) -> bool:
    return not is_real(result) or (
        call.op.rounding is Rounding.STEP and not call.attribute("decimals")
    )


def of_other_kind(values: Tensor, reference: Tensor) -> Tensor:
    """Where one is NaN or infinite, and the other is not the same."""
    return differ(values, reference) & ~(values.isfinite() & reference.isfinite())


# Each operand at the ends of its reach, in every combination with its neighbour's.
_CORNERS = torch.tensor([[0.0, 1, 1, -1, -1], [0.0, 1, -1, 1, -1]], dtype=torch.float64)


def _probes(call: Call, position: int, noise: Noise) -> Tensor:
    operand = call.operands[position]
    if not operand.is_noisy:
        return (widened(operand.eager) if is_real(operand.eager) else operand.eager).unsqueeze(0)
    centre, reach = operand.rows()[0], operand.reach()
    signs = _CORNERS[position % 2].view(-1, *[1] * centre.ndim)
    probes = [centre + signs * reach]
    if not centre.is_complex():
        landmark = centre.round().clamp(-1, 1)
        probes.append(torch.where((centre - landmark).abs() <= reach, landmark, centre)[None])
    if not call.pointwise:
        scattered = noise.jitter(tuple(centre.shape)).sign() * reach
        probes += [centre + scattered, centre - scattered]
    return torch.cat(probes)


def near_whole_quotient(call: Call, unit: float) -> Tensor:
    """Where rounding decides which whole number the quotient is cut to."""
    sides = [call.operand(arg_name) for arg_name in ("self", "other")]
    (top, top_reach), (bottom, bottom_reach) = (
        (side.rows()[0], side.reach() if side.is_noisy else 0.0)
        if side
        else (torch.tensor(call.attribute(arg_name), dtype=torch.float64), 0.0)
        for side, arg_name in zip(sides, ("self", "other"), strict=True)
    )
    quotient = top / bottom
    inherited_slack = (top_reach + quotient.abs() * bottom_reach) / bottom.abs()
    slack = inherited_slack + quotient.abs() * 8 * unit
    whole = quotient.round()
    # A constant divisor may become a multiplication by its rounded reciprocal.
    divides_exactly = sides[1] is not None or abs(math.frexp(float(bottom))[0]) == 0.5
    exact = (whole * bottom == top) & (inherited_slack == 0) & (slack < 0.25) & divides_exactly
    return (((quotient - whole).abs() <= slack) & (slack > 0) & ~exact) | (bottom == 0)


def may_overflow_midway(call: Call, result: Tensor) -> Tensor | None:
    """Where a product leaves the float range in some order of its factors."""
    factors = call.operands[0].rows()[0].abs()
    limits = torch.finfo(result.dtype)
    changes = call.wide_changes()
    largest = call.run([factors.clamp(min=1).nan_to_num(1.0, 1.0)], changes)[0]
    smallest = call.run([factors.clamp(max=1).masked_fill(factors == 0, 1.0)], changes)[0]
    infinite = call.run([factors.isinf().double() + 1], changes)[0] > 1
    would_return = infinite | (largest * limits.tiny > 1e-30)  # had a part not underflowed to 0
    return (largest > limits.max) | ((smallest < limits.tiny) & would_return)


def near_half(operand: Value, decimals: int, unit: float) -> Tensor:
    """Where rounding to `decimals` could go either way, since scaling by ten is inexact."""
    scaled = operand.rows()[0].abs() * 10.0**decimals
    return (scaled.frac() - 0.5).abs() <= operand.reach() * 10.0**decimals + scaled * 4 * unit
