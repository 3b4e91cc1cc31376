"""How ops treat their numbers, by `op_groups.computation`. An op in no set is merely inexact."""

import functools

import torch

from parityfuzz.cases import aten
from parityfuzz.cases.op_groups import ELEMENTWISE, KINDS


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each element of the result is a copy of one operand's, or a constant.
MOVEMENT = _names("""
    alias as_strided as_strided_scatter block_diag cat channel_shuffle clone column_stack
    constant_pad_nd contiguous copy detach diag diag_embed diagonal diagonal_scatter dropout dstack
    embedding expand fill flip fliplr flipud gather hstack im2col index index_copy index_fill
    index_put index_select lift_fresh masked_fill masked_scatter masked_select meshgrid pad permute
    pixel_shuffle pixel_unshuffle reflection_pad repeat repeat_interleave
    replication_pad reshape roll rot90 scatter select select_scatter slice
    slice_scatter split squeeze stack take take_along_dim to tril triu unbind unfold unsqueeze
    upsample_nearest upsample_nearest_exact vstack where
""")
# These read no values, only a shape or a dtype.
CONSTANT = _names("""
    eye full full_like new_full new_ones new_zeros ones ones_like scalar_tensor zero zeros
    zeros_like
""")
# Piecewise constant: an error in the operand moves the result by a whole step, or not at all.
STEP = _names("ceil floor heaviside round sgn sign trunc")
MAX_POOLS = _names("adaptive_max_pool max_pool")
EXACT = (
    MOVEMENT
    | CONSTANT
    | STEP
    | MAX_POOLS
    | _names("""
    abs amax amin aminmax clamp copysign cummax cummin fmax fmin frac hardshrink hardtanh kthvalue
    max maximum median min minimum mode msort nan_to_num nanmedian neg positive relu relu6 sort
    threshold topk
    """)
)
# Their meaning is tied to the width of the dtype, so there is no wider version.
BIT_LEVEL = _names("frexp nextafter")

SUMS = _names("add addcdiv addcmul rsub sub")
PRODUCTS = _names("ldexp leaky_relu mul outer prelu square")
QUOTIENTS = _names("div pow reciprocal rsqrt sqrt")
WHOLE_QUOTIENTS = _names("floor_divide fmod remainder")
CONTRACTIONS = _names("addbmm addmm addmv baddbmm convolution einsum linear matmul tensordot")
CENTRING_NORMS = _names("batch_norm group_norm instance_norm layer_norm")
EXPONENTIAL_SUMS = _names("log_softmax logcumsumexp logsumexp safe_softmax softmax")
INTERPOLATIONS = _names("""
    grid_sampler grid_sampler_2d upsample_bicubic2d upsample_bicubic2d_aa upsample_bilinear2d_aa
    upsample_linear
""")
ATTENTION = _names("scaled_dot_product_attention scaled_dot_product_flash_attention_for_cpu")
RANGES = _names("arange linspace")
# On small multiples of a quarter, these are exact in any order.
RING = _names("add addmm cumsum linear matmul mul rsub square sub sum")
# On integers, these can leave the dtype's range.
OVERFLOWING = (RING | SUMS | CONTRACTIONS | _names("abs cumprod neg outer pow prod")) - {"addcdiv"}

# Their usual formulas add to 1, so the error is absolute where the result is small.
ERROR_OF_ONE = _names("""
    acos asinh atanh celu cos elu erf erfc hardsigmoid lgamma log_sigmoid log_sigmoid_forward
    log_softmax logaddexp logaddexp2 logcumsumexp logit logsumexp selu sigmoid sinc sinh softplus
    tanh
""")
# The same, with the result then multiplied by an operand.
ERROR_OF_OPERAND = _names("gelu glu hardswish lerp mish remainder fmod silu")

# They have a pole, or an edge to their domain, at -1, 0 or 1.
SINGULAR = _names("""
    acos acosh addcdiv asin atanh digamma div erfinv lgamma log log10 log1p log2 logit pow
    reciprocal rsqrt sqrt xlogy
""")
# The operand whose zeros give results that differ with their sign.
READS_SIGN_OF_ZERO = {
    "addcdiv": "tensor2",
    "angle": "self",
    "atan2": "self",
    "copysign": "other",
    "div": "other",
    "floor_divide": "other",
    "reciprocal": "self",
    "rsqrt": "self",
    "signbit": "self",
}
# With an infinite operand, equivalent formulas give NaN or a number.
INFINITY_IS_AMBIGUOUS = WHOLE_QUOTIENTS | _names("""
    batch_norm convolution gelu glu group_norm hardswish instance_norm layer_norm lerp logaddexp
    logcumsumexp mish pow rms_norm silu std std_mean var var_mean
""")

# The order of equal elements, and so their indices, is unspecified.
TIES_ARE_UNSPECIFIED = _names("argsort cummax cummin kthvalue median mode nanmedian sort topk")


@functools.cache
def is_pointwise(op: str, name: str) -> bool:
    """torch's tag is missing from ops that it decomposes."""
    return name in KINDS[ELEMENTWISE] or torch.Tag.pointwise in aten.resolve(op).tags
