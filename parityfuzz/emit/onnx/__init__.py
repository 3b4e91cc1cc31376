"""Writes a graph as ONNX's text format, in a hundredth of the time that an exporter takes."""

from parityfuzz.emit.onnx import (  # noqa: F401  (the rules)
    control,
    elementwise,
    layers,
    movement,
    quantized,
    recurrent,
    windows,
)
from parityfuzz.emit.onnx.rules import PLAN_WEIGHTS, NoRuleError
from parityfuzz.emit.onnx.writer import LATEST_OPSET, inputs_of, to_text, weights_of

__all__ = ["LATEST_OPSET", "PLAN_WEIGHTS", "NoRuleError", "inputs_of", "to_text", "weights_of"]
