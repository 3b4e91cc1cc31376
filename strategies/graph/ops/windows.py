"""Ops that slide a window: convolutions, pools and resizes."""

from collections.abc import Sequence
from typing import Any

import torch

from parityfuzz.ops.dtypes import FULL_FLOATS
from parityfuzz.strategies.graph.attributes import maybe, some
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import ANYWHERE, Value
from parityfuzz.strategies.shapes import draw_boundary, draw_divisor, draw_side
from parityfuzz.strategies.values import Domain, within

LINE: dict[str, Any] = {"min_rank": 3, "max_rank": 3, "spatial": 1, "max_elements": 1 << 13}
IMAGE: dict[str, Any] = {"min_rank": 4, "max_rank": 4, "spatial": 2, "max_elements": 1 << 12}
VOLUME: dict[str, Any] = {"min_rank": 5, "max_rank": 5, "spatial": 3, "flavour": "high_rank"}
SIGNAL = within(2000)


def _per_axis(g: Builder, count: int, choices: Sequence[Any]) -> list[Any]:
    """One value for all axes, or one for each."""
    if g.draw.chance(0.5):
        return [g.draw.choice(choices) for _ in range(count)]
    return [g.draw.choice(choices)] * count


def _optional(g: Builder, name: str, count: int, usual: int, choices: Sequence[int]) -> list[int]:
    return _per_axis(g, count, choices) if g.sets(name) else [usual] * count


def _kernel(g: Builder, room: Sequence[int], dilation: Sequence[int]) -> list[int]:
    """A window that fits in `room` when dilated."""
    wishes = _per_axis(g, len(room), (3, 2, 1, 3, 2, 4, 5))
    return [min(k, (n - 1) // d + 1) for k, n, d in zip(wishes, room, dilation, strict=True)]


def _unbatched(g: Builder, x: Value) -> Value:
    """At times an operand without its batch axis, which torch allows."""
    return g.leaf(x.shape[1:], x.dtype, SIGNAL, const=0) if g.draw.chance(0.05) else x


def _groups_and_filters(g: Builder, channels: int, sides: Sequence[int]) -> tuple[int, int]:
    groups = 1
    if channels <= 16 and g.sets("groups"):
        groups = channels if g.draw.chance(0.5) else draw_divisor(g.draw, channels)
    if groups > 1:
        return groups, groups * g.draw.choice((1, 2, 1, 3))
    if "boundary" in g.flavours and channels * sides[-1] < 40 and g.draw.chance(0.3):
        return 1, draw_boundary(g.draw, 33)
    return 1, draw_side(g.draw, 6)


@op("conv1d", domain=SIGNAL, **LINE)
@op("conv2d", 5, domain=SIGNAL, **IMAGE)
@op("conv3d", 1, domain=SIGNAL, max_elements=512, **VOLUME)
@op("conv_transpose1d", 0.7, domain=SIGNAL, **LINE)
@op("conv_transpose2d", 1.2, domain=SIGNAL, **IMAGE)
@op("convolution", 0.6, domain=SIGNAL, **{**IMAGE, "min_rank": 3})
def convolution(g: Builder, x: Value, name: str) -> None:
    channels, *sides = x.shape[1:]
    count = len(sides)
    transposed = "transpose" in name or (name == "convolution" and g.draw.chance(0.3))
    stride = _optional(g, "stride", count, 1, (2, 1, 2, 3))
    dilation = _optional(g, "dilation", count, 1, (2, 1, 1, 3))
    padding = _optional(g, "padding", count, 0, (1, 0, 1, 2))
    groups, filters = _groups_and_filters(g, channels, sides)
    extra = [0] * count
    if transposed:
        kernel = _per_axis(g, count, (2, 3, 1, 4))
        full = zip(sides, stride, dilation, kernel, padding, strict=True)
        padding = [min(p, ((n - 1) * s + d * (k - 1)) // 2) for n, s, d, k, p in full]
        if g.sets("output_padding"):
            extra = [
                g.draw.integer(0, max(steps) - 1) for steps in zip(stride, dilation, strict=True)
            ]
        shape = (channels, filters // groups, *kernel)
    else:
        kernel = _kernel(g, [n + 2 * p for n, p in zip(sides, padding, strict=True)], dilation)
        shape = (filters, channels // groups, *kernel)
    weight = g.weight(shape, x, channels // groups * kernel[0] ** count)
    bias = g.weight((filters,), x) if g.sets("bias") or g.draw.chance(0.3) else None
    options: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation}
    if name == "convolution":
        options |= {"transposed": transposed, "output_padding": extra}
    elif transposed:
        name = "conv_transpose2d.input" if count == 2 else name
        options["output_padding"] = extra
    elif max(stride) == 1 and g.draw.chance(0.2):  # "same" pads an even kernel more at the end
        name, options["padding"] = f"{name}.padding", "same" if any(padding) else "valid"
        options["padding"] = "same" if g.draw.chance(0.6) else options["padding"]
    x = x if name == "convolution" else _unbatched(g, x)
    g.call(name, x, weight, bias=bias, groups=groups, **options)


@op("max_pool1d avg_pool1d", 0.7, **LINE)
@op("max_pool2d avg_pool2d", 2, **IMAGE)
@op("max_pool2d_with_indices", 0.4, flavour="exact", **IMAGE)
@op("max_pool3d avg_pool3d", 0.4, dtypes=("float32",), **VOLUME)
def pool(g: Builder, x: Value, name: str) -> None:
    sides, count = x.shape[2:], x.rank - 2
    options = some(g, ceil_mode=(True,))
    dilation = [1] * count
    if name.startswith("max"):
        options["dilation"] = dilation = _optional(g, "dilation", count, 1, (2, 1))
    else:
        options |= some(g, count_include_pad=(False,))
        if count > 1 and g.draw.chance(0.4):
            options |= some(g, divisor_override=(3, 1, 2))
    kernel = _kernel(g, sides, dilation)
    if g.sets("stride"):
        options["stride"] = _per_axis(g, count, (1, 2, 3))
    if g.sets("padding"):
        options["padding"] = [g.draw.integer(0, side // 2) for side in kernel]
    results = g.call_all(name, _unbatched(g, x), kernel, **options)
    if len(results) > 1 and (x.has_ties() or results[0].rank < x.rank):
        g.withhold(results[1])


@op("adaptive_avg_pool1d adaptive_max_pool1d", 0.4, **LINE)
@op("adaptive_avg_pool2d", 1.2, **IMAGE)
@op("adaptive_max_pool2d", 0.4, **IMAGE)
def adaptive_pool(g: Builder, x: Value, name: str) -> None:
    whole = g.draw.chance(0.3)
    size = [1 if whole else g.draw.integer(1, min(side + 1, 7)) for side in x.shape[2:]]
    if g.draw.chance(0.25):  # windows of one size, which is an ordinary pool
        size = [draw_divisor(g.draw, side) for side in x.shape[2:]]
    results = g.call_all(name, x, size)
    if len(results) > 1 and ("exact" not in g.flavours or x.has_ties()):
        g.withhold(results[1])


@op("upsample_nearest1d", 0.4, domain=ANYWHERE, **LINE)
@op("upsample_linear1d", 0.5, **LINE)
@op("upsample_nearest2d", domain=ANYWHERE, **IMAGE)
@op("_upsample_nearest_exact2d", 0.3, domain=ANYWHERE, **IMAGE)
@op("upsample_nearest3d", 0.3, domain=ANYWHERE, max_elements=64, **VOLUME)
@op("upsample_bilinear2d", 1.2, **IMAGE)
@op("upsample_bicubic2d", 0.4, **IMAGE)
@op("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", 0.15, dtypes=FULL_FLOATS, **IMAGE)
def resize(g: Builder, x: Value, name: str) -> None:
    sides = x.shape[2:]
    if max(sides) > 40 or not ("nearest" in name or x.span.finite):
        raise UnfitError  # far coordinates lose digits, and kernels differ on 0 times infinity
    size = scales = None
    if g.draw.chance(0.5):
        size = [g.draw.integer(1, min(2 * side + 1, side + 5)) for side in sides]
        if "nearest" in name and any(map(_lands_between, sides, size, ["exact" in name] * 2)):
            size = [2 * side for side in sides]
    else:
        wishes = _per_axis(g, len(sides), (2.0, 0.5, 1.5, 3.0, 1.0, 1.25))
        wishes = [2.0 if "nearest" in name and s % 0.5 else s for s in wishes]
        scales = [s if s * side >= 1 else 2.0 for s, side in zip(wishes, sides, strict=True)]
    corners = () if "nearest" in name else (g.sets("align_corners"),)
    if g.draw.chance(0.25):  # what `vec` calls, and so what a decomposed program has
        size = size or [int(side * scale) for side, scale in zip(sides, scales or (), strict=True)]
        g.call(name, x, size, *corners, *scales or ())
    else:
        g.call(f"{name}.vec", x, size, *corners, scales)


def _lands_between(side: int, size: int, centred: bool) -> bool:
    """Whether a source coordinate is an integer that rounding could put on either side."""
    if (side * 64) % size == 0:  # the scale is exact in binary
        return False
    return any((2 * i + centred) * side % (2 * size) == 0 for i in range(1 - centred, size))


@op("im2col", 0.3, **IMAGE)
def im2col(g: Builder, x: Value, name: str) -> None:
    dilation, padding = (
        _optional(g, "dilation", 2, 1, (2, 1)),
        _optional(g, "padding", 2, 0, (1, 0)),
    )
    kernel = _kernel(g, x.shape[2:], dilation)
    g.call(name, x, kernel, dilation, padding, _optional(g, "stride", 2, 1, (2, 3, 1)))


@op("col2im", 0.15, domain=SIGNAL, **IMAGE)
def col2im(g: Builder, x: Value, name: str) -> None:
    """`fold`. `x` gives the shape of the result."""
    dilation, padding = (
        _optional(g, "dilation", 2, 1, (2, 1)),
        _optional(g, "padding", 2, 0, (1, 0)),
    )
    kernel = _kernel(g, x.shape[2:], dilation)
    window = kernel, dilation, padding, _optional(g, "stride", 2, 1, (2, 3, 1))
    if g.draw.chance(0.4):  # patches that tile the result, as a vision transformer's do
        kernel = [
            draw_divisor(g.draw, n + 2 * p) for n, p in zip(x.shape[2:], padding, strict=True)
        ]
        window = kernel, [1, 1], padding, kernel
    if g.room > 1 and g.knobs.allows("im2col") and g.draw.chance(0.5):
        columns = g.call("im2col", x, *window)
    else:
        columns = g.tensor(torch.ops.aten.im2col(x.rounds[0], *window).shape, x.dtype, SIGNAL)
    g.call(name, columns, x.shape[2:], *window)


@op("affine_grid_generator", flavour="uncommon", dtypes=FULL_FLOATS, **IMAGE)
def affine_grid(g: Builder, x: Value, name: str) -> None:
    theta = g.tensor((x.shape[0], 2, 3), x.dtype, Domain(-4, 4, finite=True))
    g.call(name, theta, x.shape, g.sets("align_corners"))


@op("grid_sampler", 0.4, dtypes=("float32",), domain=Domain(-1e4, 1e4, finite=True), **IMAGE)
def grid_sampler(g: Builder, x: Value, name: str) -> None:
    sides, corners = (draw_side(g.draw, 3), draw_side(g.draw, 3)), g.sets("align_corners")
    if g.room > 1 and g.knobs.allows("affine_grid_generator") and g.draw.chance(0.3):
        theta = g.leaf((x.shape[0], 2, 3), x.dtype, Domain(-0.7, 0.7, finite=True))
        grid = g.call("affine_grid_generator", theta, [*x.shape[:2], *sides], corners)
        grid.shown = False  # a converter may have the two only as one op
    else:
        grid = g.leaf((x.shape[0], *sides, 2), x.dtype, Domain(-1.4, 1.4, finite=True))
    interpolation = maybe(g, "interpolation_mode", (2,)) or 0  # bilinear or bicubic: continuous
    g.call(name, x, grid, interpolation, maybe(g, "padding_mode", (1, 2)) or 0, corners)
