"""PT2E's ops between floats and the integers that stand for them."""

from parityfuzz.ops.op import Op, Rounding, Undefined

QUANTIZED = (
    Op("dequantize_per_channel", Rounding.DEQUANTIZE, undefined=Undefined.OFF_GRID),
    Op("dequantize_per_tensor", Rounding.DEQUANTIZE, undefined=Undefined.OFF_GRID),
    Op("dequantize_per_token", Rounding.DEQUANTIZE, undefined=Undefined.OFF_GRID),
    Op("quantize_per_channel", Rounding.QUANTIZE, undefined=Undefined.OFF_GRID),
    Op("quantize_per_tensor", Rounding.QUANTIZE, undefined=Undefined.OFF_GRID),
    Op("quantize_per_token", Rounding.QUANTIZE, undefined=Undefined.OFF_GRID),
)
