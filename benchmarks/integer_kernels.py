"""An honest back end that runs quantized layers as XNNPACK and ONNX Runtime do.

It sums a layer's products exactly, rounds a float bias to the scale of that sum, and rescales by a
fixed-point factor, with ties going up. A quantize op by itself divides, where torch multiplies by
the inverse. It shares no code with the oracle.
"""

import torch
from torch.utils.weak import WeakIdKeyDictionary

from parityfuzz.cases.graph import Node
from parityfuzz.ops import aten

LAYERS = ("linear", "conv1d", "conv2d")
FUSED = ("add", "sub", "mul", "relu", "relu6", "hardtanh", "clamp", "matmul", "mean", "avg_pool2d")
FACTOR_BITS = 20

_exact = WeakIdKeyDictionary()  # of a float tensor: its version, and what the integers stand for
_scales = WeakIdKeyDictionary()  # of a dequantized one


def _unrounded(value):
    version, exact = _exact.get(value, (None, None)) if torch.is_tensor(value) else (None, None)
    return exact if exact is not None and version == value._version else None


def _grid(arguments: dict):
    """The scale, as float32 holds it, and the zero point. Both broadcast to the operand."""
    scale = torch.as_tensor(arguments.get("scale", arguments.get("scales"))).float().double()
    zero = arguments.get("zero_point", arguments.get("zero_points"))
    zero = torch.zeros(scale.shape) if zero is None else torch.as_tensor(zero)
    rank = arguments["input"].ndim
    if "axis" in arguments:
        shape = [-1 if dim == arguments["axis"] % rank else 1 for dim in range(rank)]
    else:
        shape = scale.shape if scale.numel() > 1 else ()
    return scale.view(shape), zero.view(shape)


def _quantized(arguments: dict) -> torch.Tensor:
    x, (scale, zero) = arguments["input"], _grid(arguments)
    if (exact := _unrounded(x)) is None:
        whole = (x.float() / scale.float()).round()
    else:
        fraction, exponent = torch.frexp(1 / scale)
        factor = torch.ldexp((fraction * 2**FACTOR_BITS).round(), exponent - FACTOR_BITS)
        whole = (exact * factor + 0.5).floor()
    return (whole.double() + zero).clamp(arguments["quant_min"], arguments["quant_max"])


def _with_rounded_bias(arguments: dict, wide: dict) -> dict:
    x, weight = (_scales.get(arguments[name]) for name in ("input", "weight"))
    if arguments.get("bias") is None or x is None or weight is None or x.numel() > 1:
        return wide
    if weight.numel() > 1 and len(weight) != weight.numel():  # not along the output channels
        return wide
    step = x.flatten() * weight.flatten()
    return wide | {"bias": (wide["bias"] / step).round() * step}


def integer_kernels(node: Node, values: aten.Values) -> aten.Results:
    arguments = {name: aten.from_argument(a, values) for name, a in node.args.items()}
    results = aten.call(node.op, arguments)
    first = results[0]
    if node.name.startswith("quantize_per"):
        first.copy_(_quantized(arguments))
    elif node.name.startswith("dequantize_per") and first.dtype == torch.float32:
        _scales[first], zero = _grid(arguments)
        _exact[first] = first._version, (arguments["input"].double() - zero) * _scales[first]
    elif node.name in (*LAYERS, *FUSED) and first.dtype == torch.float32:
        tensors = {name: x for name, x in arguments.items() if torch.is_tensor(x)}
        wide = {name: _unrounded(x) for name, x in tensors.items()}
        if wide.get("bias", 0) is None:
            wide["bias"] = tensors["bias"].double()
        if all(x is not None for x in wide.values()) and not arguments.get("dtype"):
            wide = _with_rounded_bias(arguments, wide) if node.name in LAYERS else wide
            _exact[first] = first._version, aten.call(node.op, arguments | wide)[0]
    return results
