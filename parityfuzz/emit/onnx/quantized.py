"""Rules for quantize and dequantize ops, in the form that ONNX Runtime's QDQ optimizers expect."""

from parityfuzz.emit.onnx.rules import GRID_TYPES, Call, require, rule

_RANGES = {"int8": (-128, 127), "uint8": (0, 255)}


def _parameters(c: Call, dtype: str) -> list[str | None]:
    """The scale and the zero point."""
    if c.scales is None:
        return [c.cast(c.scale, "float32"), c.cast(c.zero_point, dtype)]
    return [c.cast(c.scales, "float32"), *filter(None, [c.cast(c.zero_points, dtype)])]


def _along(c: Call) -> dict[str, int]:
    return {} if c.scales is None else {"axis": c.arguments["axis"]}


@rule("quantize_per_tensor quantize_per_channel", tuple(_RANGES), takes=GRID_TYPES)
def quantize(c: Call) -> str:
    require(c.x.dtype == "float32")
    integers = c.op("QuantizeLinear", c.x, *_parameters(c, c.out.dtype), **_along(c))
    if (c.quant_min, c.quant_max) == _RANGES[c.out.dtype]:
        return integers
    return c.op("Clip", integers, c.cast(c.quant_min), c.cast(c.quant_max))


@rule("dequantize_per_tensor dequantize_per_channel", ("float32",), takes=GRID_TYPES)
def dequantize(c: Call) -> str:
    return c.op("DequantizeLinear", c.x, *_parameters(c, c.x.dtype), **_along(c))
