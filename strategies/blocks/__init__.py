"""Weights in ggml's quantized types, and operands for the kernels that read them."""

import functools
from collections.abc import Collection, Sequence

import gguf
import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.array import Array
from parityfuzz.cases.blocks import TYPES, BlocksCase
from parityfuzz.strategies.draw import Draw, strategy_of
from parityfuzz.strategies.values import Numbers

# Kernels take blocks, rows and columns in twos and fours, and rows in chunks of 16.
_BLOCKS, _SIDES = (1, 2, 3, 4, 5, 8, 9), (1, 2, 3, 4, 5, 8, 15, 16, 17, 33)
_CANDIDATES = 4096


@functools.cache
def _stock(name: str) -> Numbers:
    """Blocks of random bytes, which hold every code, as no quantizer's output would.

    Those are kept whose scales happen to be of a real weight's size, and a block of zeros.
    """
    code = gguf.GGMLQuantizationType[name]
    _, size = gguf.GGML_QUANT_SIZES[code]
    blocks = np.random.RandomState(0).randint(0, 256, (_CANDIDATES, size), np.uint8)
    if name == "NVFP4":
        blocks[:, :4] %= 0x48  # four unsigned float8 scales, of up to 4
    with np.errstate(all="ignore"):
        peaks = np.abs(gguf.dequantize(blocks, code)).max(1)
    return np.concatenate([blocks[(peaks > 0.02) & (peaks < 30)], np.zeros((1, size), np.uint8)])


def draw_blocks(draw: Draw, types: Sequence[str] = TYPES) -> BlocksCase:
    name, random = draw.choice(types), np.random.default_rng(draw.seed())
    matrices, rows, count = draw.choice((1, 1, 1, 2, 3)), draw.choice(_SIDES), draw.choice(_SIDES)
    stock, blocks = _stock(name), draw.choice(_BLOCKS)
    weights = Array.of(stock[random.integers(len(stock), size=(matrices, rows, blocks))])
    threads = draw.choice((1, 1, 1, 2, 3))
    if draw.chance(0.25):
        taken = random.integers(rows, size=(matrices, count), dtype=np.int32)
        return BlocksCase("get_rows", name, weights, Array.of(taken), threads)
    depth = blocks * gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][0]
    shape = (matrices * draw.choice((1, 1, 2)), count, depth)
    activations = _activations(draw, random, shape).astype(np.float32)
    return BlocksCase("mul_mat", name, weights, Array.of(activations), threads)


def _activations(draw: Draw, random: np.random.Generator, shape: tuple[int, int, int]) -> Numbers:
    """ggml rounds these to 8 bits. Most are drawn so that it loses nothing, and hides nothing."""
    kind = draw.choice(("whole", "whole", "saturated", "one sign", "sparse", "normal"))
    if kind == "normal":
        return random.standard_normal(shape) * draw.choice((1.0, 0.01, 30.0))
    whole = random.integers(0 if kind == "one sign" else -127, 128, shape).reshape(-1, 32)
    if kind == "saturated":  # where a sum of two products may overflow 16 bits
        whole = np.where(whole < draw.choice((0, -128)), -127, 127)
    elif kind == "sparse":
        whole *= random.random(whole.shape) < 0.03
    peaks = 127 if kind == "one sign" else random.choice((-127, 127), len(whole))
    whole[np.arange(len(whole)), random.integers(32, size=len(whole))] = peaks
    numbers: Numbers = whole.reshape(shape) * 2.0 ** random.integers(-10, 1, (*shape[:2], 1))
    return numbers


def quantized_blocks(*, types: Collection[str] = TYPES) -> st.SearchStrategy[BlocksCase]:
    """`ggml_mul_mat` and `ggml_get_rows` on a weight of one of these types, such as "Q4_K"."""
    if not types or not set(types) <= set(TYPES):
        raise InvalidArgument(f"types={types!r} must be some of {TYPES}")
    chosen = [name for name in TYPES if name in types]
    return strategy_of(lambda draw: draw_blocks(draw, chosen))
