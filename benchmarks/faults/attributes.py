"""Faults that need one attribute, or two together, at a value of their own."""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

from planting import SDPA, Catalog

catalog = Catalog()


@catalog.plant
def baddbmm_swaps_alpha_and_beta(c):
    if c.op == "baddbmm":
        return c.again(alpha=c.beta, beta=c.alpha)


@catalog.plant
def group_norm_has_fixed_eps(c):
    if c.op == "native_group_norm":
        return c.again(eps=1e-5)


@catalog.plant
def variance_correction_is_a_flag(c):
    if c.op in ("var", "std") and c.correction:
        return c.again(correction=1)


@catalog.plant
def trunc_division_floors(c):
    if c.op == "div" and c.rounding_mode == "trunc":
        return c.again(rounding_mode="floor")


@catalog.plant
def ceil_mode_pool_counts_the_overhang(c):
    if c.op == "avg_pool2d" and c.ceil_mode and c.count_include_pad and not c.divisor_override:
        return c.again(divisor_override=c.kernel_size[0] * c.kernel_size[-1])


@catalog.plant
def max_pool_swaps_dilations(c):
    if c.op == "max_pool2d_with_indices" and c.x.shape[-2] > 1:
        return c.again(dilation=c.dilation[::-1])


@catalog.plant
def transposed_conv_zeroes_output_padding(c):
    if c.op == "convolution" and c.transposed and c.output_padding[-1] and c.padding[-1]:
        wrong = c.out.clone()
        wrong[..., -1] = 0
        return wrong


@catalog.plant
def grouped_dilated_conv_flips_its_kernel(c):
    if c.op == "convolution" and c.groups > 1 and max(c.dilation) > 1:
        return c.again(weight=c.weight.flip(-1))


@catalog.plant
def negative_pad_crops_the_other_end(c):
    if c.op == "constant_pad_nd" and c.pad[0] < 0:
        return c.again(pad=[c.pad[1], c.pad[0], *c.pad[2:]])


@catalog.plant
def negative_index_reads_the_first_row(c):
    if c.op == "index":
        return c.again(indices=[i if i is None else i.clamp(min=0) for i in c.indices])


@catalog.plant
def strided_slice_aligns_its_start(c):
    if c.op == "slice" and c.step > 1 and c.start > 0:
        return c.again(start=c.start - c.start % c.step).narrow(c.dim, 0, c.out.shape[c.dim])


@catalog.plant
def stack_counts_negative_dims_before_the_new_axis(c):
    if c.op == "stack" and c.dim < 0:
        return c.again(dim=c.dim - 1).reshape(c.out.shape)


@catalog.plant
def causal_mask_aligns_bottom_right(c):
    if c.op == SDPA and c.is_causal and c.x.shape[-2] < c.key.shape[-2]:
        queries, keys = c.x.shape[-2], c.key.shape[-2]
        mask = c.x.new_ones(queries, keys).tril(keys - queries).bool()
        return c.again(is_causal=False, attn_mask=mask)


@catalog.plant
def grouped_query_heads_are_tiled(c):
    if c.op == SDPA and c.enable_gqa:
        times = (1, c.x.shape[1] // c.key.shape[1], 1, 1)
        return c.again(key=c.key.repeat(times), value=c.value.repeat(times))


@catalog.plant
def bilinear_downscale_ignores_align_corners(c):
    if c.op == "upsample_bilinear2d" and c.out.shape[-1] < c.x.shape[-1]:
        return c.again(align_corners=False)


@catalog.plant
def scatter_reduce_always_includes_self(c):
    if c.op == "scatter_reduce":
        return c.again(include_self=True)


@catalog.plant
def elu_drops_input_scale(c):
    if c.op == "elu" and c.scale == 1 and c.alpha == 1:
        return c.again(input_scale=1)


@catalog.plant
def sum_casts_after_adding(c):
    if c.op == "sum" and c.x.is_floating_point() and not c.out.is_floating_point():
        return c.again(dtype=None).to(c.out.dtype)


@catalog.plant
def integer_scalar_divisor_is_inverted_as_an_integer(c):
    if c.op == "div" and type(c.other) is int and c.other < -1 and c.out.is_floating_point():
        return c.out * 0
