"""Spells nodes as one opset has them. Only a target that reads ONNX gets here, so it has `onnx`."""

import functools
import math
from typing import Any

import numpy as np
import onnx

from parityfuzz.emit.onnx.rules import TooOldError
from parityfuzz.emit.onnx.text import Body, Line, Literal

_IMPLIED = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0, "steps": 1}  # each axis's
_FIRST_FROM_THE_END = 11  # the opset from which an axis may be negative


def in_opset(body: Body, opset: int, written_in: int, terse: bool) -> Body:
    constants = {x.outputs[0]: x.attributes["value"] for x in body.lines if x.kind == "Constant"}
    lines = []
    for line in body.lines:
        if line.kind != "Constant":
            if not onnx.defs.has(line.kind, opset):
                raise TooOldError
            line = _with_older_inputs(line, constants, opset, written_in)
            attributes = {
                name: in_opset(value, opset, written_in, terse) if type(value) is Body else value
                for name, value in line.attributes.items()
                if _is_given(line.kind, name, value, opset, written_in, terse)
            }
            line = line._replace(attributes=attributes)
        lines.append(line)
    read = {name for line in lines for name in line.inputs}
    moved = constants.keys() & {name for line in body.lines for name in line.inputs} - read
    return body._replace(lines=[line for line in lines if line.outputs[0] not in moved])


def is_valid(text: str) -> bool:
    try:
        onnx.checker.check_model(onnx.parser.parse_model(text), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _with_older_inputs(line: Line, constants: dict[str, Literal], opset: int, newer: int) -> Line:
    """Some inputs were attributes once."""
    kept, formals = len(_inputs(line.kind, opset)), _inputs(line.kind, newer)
    if kept >= len(formals):
        return line
    attributes = dict(line.attributes)
    for formal, name in [*zip(formals, line.inputs, strict=False)][kept:]:
        if name:
            literal = constants.get(name)
            if not literal or literal.dtype not in ("int64", "float32"):
                raise TooOldError
            if not all(map(math.isfinite, numbers := list(literal.numbers))):
                raise TooOldError
            is_one = literal.is_scalar or formal == "K"
            attributes[formal.lower().removeprefix("constant_")] = numbers[0] if is_one else numbers
    return line._replace(inputs=line.inputs[:kept], attributes=attributes)


def _is_given(kind: str, name: str, value: Any, opset: int, newer: int, terse: bool) -> bool:
    if opset < _FIRST_FROM_THE_END and name in ("axis", "axes") and np.min(value) < 0:
        raise TooOldError
    if name in _defaults(kind, opset):
        return not terse or not _is_default(kind, name, value, opset)
    if _is_default(kind, name, value, newer):
        return False
    raise TooOldError


def _is_default(kind: str, attribute: str, value: Any, opset: int) -> bool:
    if attribute in _IMPLIED:
        return all(number == _IMPLIED[attribute] for number in value)
    return bool(value == _defaults(kind, opset).get(attribute))


@functools.cache
def _inputs(kind: str, opset: int) -> list[str]:
    return [formal.name for formal in onnx.defs.get_schema(kind, opset).inputs]


@functools.cache
def _defaults(kind: str, opset: int) -> dict[str, Any]:
    """Of each attribute, as a rule spells it. None where ONNX's schema gives none."""
    attributes = onnx.defs.get_schema(kind, opset).attributes
    return {name: _spelled(one.default_value) for name, one in attributes.items()}


def _spelled(given: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(given) if given.name else None
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return f'"{value.decode()}"' if isinstance(value, bytes) else value
