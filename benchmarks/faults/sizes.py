"""Faults that need a particular size, rank, broadcast or layout."""

# ruff: noqa: RET503  (a fault returns None where it does not apply)

import torch
from planting import Catalog, PlantedError

catalog = Catalog()


@catalog.plant
def sum_drops_the_vector_tail(c):
    if c.op == "sum" and len(c.dim) == 1 and c.x.shape[c.dim[0]] > 32:
        return c.again(x=c.x.narrow(c.dim[0], 0, c.x.shape[c.dim[0]] // 16 * 16))


@catalog.plant
def cumsum_restarts_at_each_chunk(c):
    if c.op == "cumsum" and c.x.shape[c.dim] > 1024:
        return torch.cat([c.again(x=part) for part in c.x.split(1024, c.dim)], c.dim)


@catalog.plant
def sixteen_bit_element_counter(c):
    if c.op in ("relu", "sigmoid", "tanh", "silu", "gelu") and c.x.numel() > 2**15:
        wrong = c.out.contiguous().clone()
        wrong.view(-1)[2**15 :] = -1
        return wrong


@catalog.plant
def matmul_skips_a_partial_tile(c):
    if c.op == "mm" and c.x.shape[1] > 64:
        whole = c.x.shape[1] // 64 * 64
        return c.x[:, :whole] @ c.mat2[:whole]


@catalog.plant
def sum_of_nothing_is_one(c):
    if c.op == "sum" and not c.x.numel():
        return torch.ones_like(c.out)


@catalog.plant
def rank_zero_operand_fails(c):
    if c.op in ("minimum", "maximum") and c.x.ndim == 0 < c.other.ndim:
        raise PlantedError("tuple index out of range")


@catalog.plant
def subtraction_swaps_to_broadcast(c):
    if c.op == "sub" and c.out.shape not in (c.x.shape, c.other.shape):
        return c.again(x=c.other, other=c.x)


@catalog.plant
def rank_six_transpose_is_skipped(c):
    if c.op == "transpose" and c.x.ndim == 6:
        return c.x.reshape(c.out.shape)


@catalog.plant
def square_weight_is_not_transposed(c):
    if c.op == "addmm" and c.mat2.shape[0] == c.mat2.shape[1]:
        return c.again(mat2=c.mat2.T)


@catalog.plant
def pool_reads_channels_last_as_contiguous(c):
    channels_last = c.op == "avg_pool2d" and c.x.is_contiguous(memory_format=torch.channels_last)
    if channels_last:
        return c.again(x=c.x.permute(0, 2, 3, 1).reshape(c.x.shape))


@catalog.plant
def gather_ignores_the_storage_offset(c):
    if c.op in ("gather", "index_select"):
        return c.again(x=c.x.as_strided(c.x.shape, c.x.stride(), 0))


@catalog.plant
def concat_holds_eight_inputs(c):
    if c.op == "cat" and len(c.x) > 8:
        return c.again(x=[*c.x[:8], *map(torch.zeros_like, c.x[8:])])
