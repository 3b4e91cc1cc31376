"""Rules for convolutions and pools."""

from collections.abc import Iterator, Sequence
from typing import Any

from parityfuzz.emit.onnx.rules import Call, require, rule


@rule("conv1d conv2d conv1d.padding conv2d.padding")
def convolution(c: Call) -> str:
    settings = _window(c, c.weight.shape[2:]) | {"dilations": _each(c, c.dilation)}
    return _on_a_batch(c, "Conv", c.weight, *filter(None, [c.bias]), **settings, group=c.groups)


@rule("conv_transpose1d conv_transpose2d.input")
def transposed_convolution(c: Call) -> str:
    strides, pads, extras = (_each(c, one) for one in (c.stride, c.padding, c.output_padding))
    # ONNX asks for less `output_padding` than the stride. What torch adds beyond that is first what
    # the padding would cut off, and then places that get only the bias.
    given = [min(extra, stride - 1) for extra, stride in zip(extras, strides, strict=True)]
    ends = [pad - extra + one for pad, extra, one in zip(pads, extras, given, strict=True)]
    settings: dict[str, Any] = {"strides": strides, "pads": pads + [max(end, 0) for end in ends]}
    settings |= {"dilations": _each(c, c.dilation), "group": c.groups, "output_padding": given}
    if c.dialect.auto_pad and not any(settings["pads"]):
        settings["auto_pad"] = '"VALID"'
        del settings["pads"]
    if min(ends) >= 0:
        return _on_a_batch(c, "ConvTranspose", c.weight, *filter(None, [c.bias]), **settings)
    require(len(c.x.shape) == len(ends) + 2)
    added = [0] * (len(ends) + 4) + [max(-end, 0) for end in ends]
    result = c.op("Pad", c.op("ConvTranspose", c.x, c.weight, **settings), c.ints(added))
    if not c.bias:
        return result
    return c.op("Add", result, c.op("Reshape", c.bias, c.ints([-1, *[1] * len(ends)])))


@rule("max_pool1d max_pool2d avg_pool1d avg_pool2d", without="divisor_override")
def pool(c: Call) -> str:
    kernel, windows = _each(c, c.kernel_size), list(_pooled_places(c))
    settings = _window(c, kernel) | {"kernel_shape": kernel, "ceil_mode": int(c.ceil_mode)}
    if c.ceil_mode and c.out.shape[-len(kernel) :] != _sides_rounded_up(c):
        c.needs_opset(22)  # before it, a last window could start in the padding
    if c.name.startswith("max"):
        # ONNX names no maximum for a window that holds only padding.
        require(all(any(0 <= at < size for at in places) for places, size, _ in windows))
        return _on_a_batch(c, "MaxPool", dilations=_each(c, c.dilation), **settings)
    counts_padding = c.count_include_pad
    if counts_padding and any(places[-1] >= size + pad for places, size, pad in windows):
        # ONNX does not say whether what `ceil_mode` adds is padding. In torch it is not.
        require(not any(pad for _, _, pad in windows))
        counts_padding = False
    return _on_a_batch(c, "AveragePool", count_include_pad=int(counts_padding), **settings)


def _pool_axes(c: Call) -> Iterator[tuple[int, int, int, int, int, int]]:
    """For each: its size before and after, the kernel, the stride, the pad and the dilation."""
    settings = (c.kernel_size, c.stride or c.kernel_size, c.padding, c.dilation or 1)
    kernels, strides, pads, steps = (_each(c, setting) for setting in settings)
    before, after = (tensor.shape[-len(kernels) :] for tensor in (c.x, c.out))
    return zip(before, after, kernels, strides, pads, steps, strict=True)


def _pooled_places(c: Call) -> Iterator[tuple[range, int, int]]:
    """For each window along each axis: the places that it reads, the axis's size and its pad."""
    for size, count, kernel, stride, pad, step in _pool_axes(c):
        for start in range(-pad, count * stride - pad, stride):
            yield range(start, start + kernel * step, step), size, pad


def _sides_rounded_up(c: Call) -> tuple[int, ...]:
    return tuple(
        1 - (step * (kernel - 1) + 1 - size - 2 * pad) // stride
        for size, _, kernel, stride, pad, step in _pool_axes(c)
    )


def _window(c: Call, kernel: Sequence[int]) -> dict[str, Any]:
    strides = _each(c, c.stride or c.kernel_size)
    spans = [(n - 1) * step for n, step in zip(kernel, _each(c, c.dilation or 1), strict=True)]
    if isinstance(c.padding, str):
        totals = [span * (c.padding == "same") for span in spans]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = _each(c, c.padding) * 2
    if c.dialect.auto_pad and not c.ceil_mode and (mode := _auto_pad(c, strides, spans, pads)):
        return {"strides": strides, "auto_pad": f'"{mode}"'}
    return {"strides": strides, "pads": pads}


def _auto_pad(c: Call, strides: list[int], spans: list[int], pads: list[int]) -> str:
    """The mode that puts the windows where `pads` do, if there is one."""
    if not any(pads):
        return "VALID"
    before, after = (tensor.shape[-len(strides) :] for tensor in (c.x, c.out))
    if after != tuple(-(-size // stride) for size, stride in zip(before, strides, strict=True)):
        return ""
    totals = [
        (count - 1) * stride + span + 1 - size
        for size, count, stride, span in zip(before, after, strides, spans, strict=True)
    ]
    for mode, odd_one_first in (("SAME_UPPER", 0), ("SAME_LOWER", 1)):
        if min(totals) >= 0 and pads[: len(totals)] == [(n + odd_one_first) // 2 for n in totals]:
            return mode
    return ""


def _each(c: Call, value: int | list[int]) -> list[int]:
    """One number for each spatial axis."""
    values = [value] if isinstance(value, int) else value
    return values * (int(c.name[-2]) // len(values))


def _on_a_batch(c: Call, kind: str, *others: Any, **settings: Any) -> str:
    if len(c.x.shape) == int(c.name[-2]) + 2:
        return c.op(kind, c.x, *others, **settings)
    return c.reshaped(c.op(kind, c.op("Unsqueeze", c.x, c.ints([0])), *others, **settings))
