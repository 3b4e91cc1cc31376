"""Which elements of a result honest back ends need not agree on, and how such doubt spreads."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.cases import aten
from parityfuzz.oracles.graph import op_classes as ops
from parityfuzz.oracles.graph.rounding import Noise
from parityfuzz.oracles.graph.undefined import EVERYWHERE
from parityfuzz.oracles.graph.values import Call, Value, differ, either, is_real, widened

Masks = list[Tensor | None]

INDEX_ROLES = ("index", "indices", "mask", "condition", "repeats")
# A NaN reaches exactly those results that its element takes part in.
_SPREAD_NAN = ops.CONTRACTIONS | {
    *("adaptive_avg_pool", "avg_pool", "batch_norm", "glu", "group_norm", "index_add"),
    *("instance_norm", "layer_norm", "outer", "prelu", "rms_norm", "scatter_add", "trace"),
}


def inherited(call: Call, results: Sequence[Tensor]) -> Masks:
    """For each result, the elements that depend on a doubtful or ambiguous operand."""
    sources = [
        _nonempty(either(operand.doubt(), _ambiguous(call, role, operand)))
        for role, operand in zip(call.roles, call.operands, strict=True)
    ]
    if call.name in ops.CONSTANT or all(source is None for source in sources):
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


def _ambiguous(call: Call, role: str, operand: Value) -> Tensor | None:
    """Elements that are certain, but that equivalent formulas for this op treat differently."""
    name, tensor = call.name, operand.eager
    if not tensor.is_floating_point():
        return None
    if ops.READS_SIGN_OF_ZERO.get(name) == role and operand.storage.computed:
        return operand.rows()[0].abs() <= operand.reach()
    if name == "pow" and role == "self" and operand.storage.computed:
        exponent = torch.as_tensor(call.eager_arguments()["exponent"])
        return tensor.isinf() | ((tensor == 0) & (exponent < 0).any())
    # These may or may not multiply an element by a weight of zero.
    weighs = name in ops.INTERPOLATIONS or (name in ops.ATTENTION and role != "attn_mask")
    if weighs or (name == "convolution" and role == "weight"):
        return ~tensor.isfinite()
    return tensor.isinf() if name in ops.INFINITY_IS_AMBIGUOUS else None


def _spread(call: Call, masks: list[Tensor], results: Sequence[Tensor]) -> Sequence[Tensor]:
    name, everywhere = call.name, [EVERYWHERE] * len(results)
    by_role = dict(zip(call.roles, masks, strict=True))
    if name == "where":
        chosen = call.operands[call.roles.index("condition")].eager.bool()
        then, otherwise = (by_role.get(role, ~EVERYWHERE) for role in ("self", "other"))
        return [torch.where(chosen, then, otherwise) | by_role["condition"]]
    if name in ("to", "copy"):
        return [by_role.get("src", masks[0])]
    if call.pointwise:
        return [torch.stack(torch.broadcast_tensors(*masks)).any(0)] * len(results)
    if any(role in INDEX_ROLES and m.any() for role, m in zip(call.roles, masks, strict=True)):
        return everywhere
    if name == "convolution" and by_role["weight"].any():
        return everywhere
    if name in ops.MOVEMENT or name in ops.MAX_POOLS or name in _SPREAD_NAN:
        poisoned = [
            operand.eager if role in INDEX_ROLES else torch.where(mask, math.nan, 1.0).double()
            for role, operand, mask in zip(call.roles, call.operands, masks, strict=True)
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
    roles = [
        role for role in ("other", "threshold", "lambd") if type(call.attribute(role)) is float
    ]
    rounded = {role: torch.tensor(call.attribute(role), dtype=held).item() for role in roles}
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
    return not is_real(result) or (call.name in ops.STEP and not call.attribute("decimals"))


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
    sides = [call.operand(role) for role in ("self", "other")]
    (top, top_reach), (bottom, bottom_reach) = (
        (side.rows()[0], side.reach() if side.is_noisy else 0.0)
        if side
        else (torch.tensor(call.attribute(role), dtype=torch.float64), 0.0)
        for side, role in zip(sides, ("self", "other"), strict=True)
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
