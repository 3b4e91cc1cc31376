"""Ops that fold an axis into one element."""

from parityfuzz.ops.op import Op, Rounding, Undefined

REDUCTION = (
    Op("all", implied=("dim", "keepdim")),
    Op("amax", Rounding.EXACT),
    Op("amin", Rounding.EXACT),
    Op("any", implied=("dim", "keepdim")),
    Op("argmax", index_result=0),
    Op("argmin", index_result=0),
    Op("count_nonzero"),
    Op("nonzero"),
    Op("linalg_vector_norm", order="ord"),
    Op("logsumexp", Rounding.EXPONENTIAL_SUM, adds_to_one=True, cancels_by_definition=True),
    Op("max", Rounding.EXACT, implied=("dim", "keepdim"), index_result=1),
    Op("mean", implied=("dim", "keepdim")),
    Op("median", Rounding.EXACT, ties_are_open=True, index_result=1),
    Op("min", Rounding.EXACT, implied=("dim", "keepdim"), index_result=1),
    Op("nansum"),
    Op("prod", undefined=Undefined.OVERFLOW, implied=("dim", "keepdim")),
    Op("std", infinity_is_ambiguous=True, takes_variance=True),
    Op(
        "sum", undefined=Undefined.OVERFLOW, exact_on_short_numbers=True, implied=("dim", "keepdim")
    ),
    Op("var", infinity_is_ambiguous=True, takes_variance=True),
    Op("var_mean", infinity_is_ambiguous=True, takes_variance=True),
)
