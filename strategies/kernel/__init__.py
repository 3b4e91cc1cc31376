"""CPU kernels, their sizes and the byte offsets of their operands."""

from collections.abc import Collection, Sequence

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.kernel import ALIGNMENT, ITEMSIZE, KERNELS, KernelCase
from parityfuzz.strategies.draw import Draw, strategy_of

MAX_SIZE, MAX_WORK = 8192, 1 << 24
# On both sides of vector widths, and up to sizes at which a BLAS changes its kernel.
_SIZES = (1, 2, 3, 4, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 128, 200, 384)
_USUAL_WORK = 1 << 21
# One row through a layer of a real model, which a BLAS gives to a kernel of its own.
_LAYERS = ((1, 384, 384), (1, 384, 1536), (1, 544, 512), (1, 768, 3072), (1, 768, 8192))
_FREQUENCY = {"float32": 5.0, "float16": 2.0, "bfloat16": 2.0}


def supports(kernel: str, dtype: str) -> bool:
    return "float" in dtype or not KERNELS[kernel].floating_only


def must_be_whole(kernel: str, dtype: str) -> bool:
    """A bound on a 16-bit sum of fractions would be too wide to show anything."""
    return "int" in dtype or (ITEMSIZE[dtype] == 2 and KERNELS[kernel].arithmetic == "sums")


def draw_kernel(draw: Draw, dtypes: Sequence[str] = tuple(ITEMSIZE)) -> KernelCase:
    dtype = draw.weighted(dtypes, [_FREQUENCY.get(name, 1.0) for name in dtypes])
    kernel = draw.choice([name for name in KERNELS if supports(name, dtype)])
    m, k = draw.choice(_SIZES), draw.choice(_SIZES)
    n = draw.choice([size for size in _SIZES if m * k * size <= _USUAL_WORK])
    if kernel in ("linear", "matmul") and draw.chance(0.25):
        m, k, n = draw.choice(_LAYERS)
    if dtype == "bfloat16":
        k = min(k, 200)  # its whole numbers end at 256
    offsets = [_draw_offset(draw) if draw.chance(0.7) else 0 for _ in KERNELS[kernel].operands]
    if not any(offsets):
        offsets[-1] = _draw_offset(draw)
    whole = must_be_whole(kernel, dtype) or not draw.chance(0.5)
    return KernelCase(kernel, tuple(offsets), dtype, (m, k, n), whole, draw.seed())


def _draw_offset(draw: Draw) -> int:
    """Mostly what a file gives: an unpadded header, or a padding to 8 bytes and no more."""
    return draw.integer(1, ALIGNMENT - 1) if draw.chance(0.3) else draw.choice((1, 2, 4, 6, 8))


def misaligned_kernels(
    *, dtypes: Collection[str] = tuple(ITEMSIZE)
) -> st.SearchStrategy[KernelCase]:
    """Linear, matmul, conv, norm, embedding, attention and copies, on operands at odd addresses."""
    if not dtypes or not set(dtypes) <= set(ITEMSIZE):
        raise InvalidArgument(f"dtypes={dtypes!r} must be some of {tuple(ITEMSIZE)}")
    chosen = [dtype for dtype in ITEMSIZE if dtype in dtypes]
    return strategy_of(lambda draw: draw_kernel(draw, chosen))
