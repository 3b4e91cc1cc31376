"""Losses."""

from parityfuzz.ops.op import Op, Rounding

_CANCELLING = (
    "binary_cross_entropy_with_logits cross_entropy_loss ctc_loss kl_div poisson_nll_loss "
    "soft_margin_loss triplet_margin_loss"
)
_ALIKE = (
    "huber_loss l1_loss margin_ranking_loss mse_loss multi_margin_loss "
    "multilabel_margin_loss nll_loss_nd smooth_l1_loss"
)

LOSSES = (
    *(Op(name, Rounding.CANCELLING_LOSS) for name in _CANCELLING.split()),
    *(Op(name, infinity_is_ambiguous=True) for name in _ALIKE.split()),
    Op("binary_cross_entropy", Rounding.CANCELLING_LOSS, singular=True),
    # Their targets are compared with 1 and -1, and noise must leave them so.
    Op("hinge_embedding_loss", singular=True),
    Op("cosine_embedding_loss", Rounding.CANCELLING_LOSS, singular=True),
)
