"""How masks spread from an op's operands to its results."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import aten
from parityfuzz.ops.op import Rounding
from parityfuzz.oracles.graph.values import EVERYWHERE, Call, Value, either, is_real

Masks = list[Tensor | None]

INDEX_ARGUMENTS = ("index", "indices", "mask", "condition", "repeats")
_WEIGH_BY_ZEROS = (Rounding.INTERPOLATION, Rounding.NORMWISE, Rounding.CANCELLING_LOSS)
_EXTREMES = {math.inf: "amax", -math.inf: "amin"}  # what a norm of that order computes
_KEEP_NAN_IN_PLACE = (Rounding.COPY, Rounding.MAX_POOL, Rounding.CONTRACTION)


def inherited(call: Call, results: Sequence[Tensor], precision: Precision) -> Masks:
    """For each result, the elements that depend on a masked or ambiguous operand."""
    sources = [
        _nonempty(either(operand.mask(), _ambiguous(call, arg_name, operand, precision)))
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


def _ambiguous(call: Call, arg_name: str, operand: Value, precision: Precision) -> Tensor | None:
    """Elements that are certain, but that equivalent formulas for this op treat differently."""
    name, tensor = call.name, operand.eager
    if not is_real(tensor):
        return None
    if _EXTREMES.get(call.attribute(call.op.order), name) in precision.open_for_nan:
        return tensor.isnan()
    if call.op.reads_sign_of_zero == arg_name and operand.storage.computed:
        return operand.rows()[0].abs() <= operand.reach()
    if tensor.is_complex() and call.op.rounding is not Rounding.COPY:
        return ~tensor.isfinite()
    if name == "pow" and arg_name == "self" and operand.storage.computed:
        exponent = torch.as_tensor(call.eager_arguments()["exponent"])
        return tensor.isinf() | ((tensor == 0) & (exponent < 0).any())
    # These may or may not multiply an element by a weight of zero.
    weighs = call.op.rounding in _WEIGH_BY_ZEROS or (
        call.op.rounding is Rounding.ATTENTION and arg_name != "attn_mask"
    )
    if weighs or (name == "convolution" and arg_name == "weight"):
        return ~tensor.isfinite()
    return tensor.isinf() if call.op.infinity_is_ambiguous else None


def _spread(call: Call, masks: list[Tensor], results: Sequence[Tensor]) -> Sequence[Tensor]:
    name, everywhere = call.name, [EVERYWHERE] * len(results)
    by_name = dict(zip(call.arg_names, masks, strict=True))
    if name == "where":
        condition = call.operands[call.arg_names.index("condition")]
        then, otherwise = (by_name.get(arg_name, ~EVERYWHERE) for arg_name in ("self", "other"))
        chosen = torch.where(condition.eager.bool(), then, otherwise)
        return [chosen | (condition.varies() & (then | otherwise)) | by_name["condition"]]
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
    if call.op.rounding is Rounding.NORMWISE:
        return everywhere
    if len(masks) == 1 and axes not in (None, []) and masks[0].ndim:
        along = masks[0].any(axes, keepdim=True)
        return [along if r.ndim == along.ndim else along.reshape(r.shape) for r in results]
    return everywhere
