"""Each quantize and dequantize op by itself, on any grid."""

from typing import Any

from parityfuzz.cases.plan import QUANTIZED
from parityfuzz.ops.records.quantized import QUANTIZED as RECORDS
from parityfuzz.strategies.graph.attributes import spelled
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.features.quantized import schemes
from parityfuzz.strategies.graph.features.quantized.schemes import QUANTIZABLE, Quantizer
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.value import Value

NAMES = tuple(record.name for record in RECORDS)
_TAKES: dict[str, Any] = {
    "flavour": QUANTIZED,
    "domain": QUANTIZABLE,
    "dtypes": ("float32", "float16", "bfloat16"),  # torch quantizes no float64
}


def _quantizer(g: Builder, x: Value, name: str) -> Quantizer:
    granularity, axis = name.rpartition("_")[2], None
    if granularity == "channel":
        axis = g.draw.integer(0, x.rank - 1)
        axis = spelled(g, axis, x.rank) if g.draw.chance(0.4) else axis
    quantizer = Quantizer.calibrated(g, x, schemes.any_scheme(g), granularity, axis)
    if granularity == "tensor" and g.draw.chance(0.1):
        quantizer.take_tensors()
    return quantizer


@op("quantize_per_tensor", 4, **_TAKES)
@op("quantize_per_channel", 1.5, **_TAKES, min_rank=1)
@op("quantize_per_token", 0.4, **_TAKES, min_rank=2)
def quantize(g: Builder, x: Value, name: str) -> None:
    quantizer = _quantizer(g, x, name)
    if x.dtype == "float32" and g.draw.chance(0.3):
        x = quantizer.ties(x)
    elif g.draw.chance(0.15):  # far past the range that the grid was made for
        x = g.leaf(x.shape, x.dtype, QUANTIZABLE._replace(low=-1e12, high=1e12), edges=("large",))
    integers = quantizer.quantize(x)
    if g.draw.chance(0.3):
        schemes.set_aside(g, integers)
    else:
        quantizer.dequantize(integers, x.dtype)


@op("dequantize_per_tensor", 1.5, **_TAKES)
@op("dequantize_per_channel", 2, **_TAKES, min_rank=1)
@op("dequantize_per_token", 0.3, **_TAKES, min_rank=2)
def dequantize(g: Builder, x: Value, name: str) -> None:
    quantizer = _quantizer(g, x, name)
    quantizer.dequantize(quantizer.integers(x, const=0.3), x.dtype)
