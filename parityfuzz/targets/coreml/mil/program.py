"""Running a MIL function, op by op."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from coremltools.converters.mil import mil

from parityfuzz.targets.coreml.mil import elementwise, layers, movement, quantized


class _Ops(dict[str, Callable[..., Any]]):
    def __missing__(self, op_type: str) -> Callable[..., Any]:
        raise NotImplementedError(f"our MIL evaluator lacks {op_type}")


OPS = _Ops(elementwise.OPS | movement.OPS | layers.OPS | quantized.OPS)


def stored(var: Any, value: Any) -> Any:
    """`value` as the ops take it: rounded to the type of `var`, and then widened to 64 bits.

    A type in an ML program is a least precision, so float16 results are kept in float32.
    """
    if mil.types.is_float(var.dtype):
        return np.asarray(value, np.float32).astype(np.float64)[()]
    value = np.asarray(value).astype(mil.types.nptype_from_builtin(var.dtype))
    return (value.astype(np.int64) if mil.types.is_int(var.dtype) else value)[()]


def checked(op: Any, var: Any, value: Any) -> Any:
    """`value`, if it has the shape and the type that the program declares for it."""
    value = np.asarray(value)
    sizes = zip(var.shape, value.shape, strict=False)
    known = [a == b for a, b in sizes if isinstance(a, (int, np.integer))]  # others are symbols
    if len(var.shape) != value.ndim or not all(known):
        raise ValueError(f"{op.op_type} gives the shape {value.shape}, but declares {var.shape}")
    kind = np.dtype(mil.types.nptype_from_builtin(var.dtype)).kind
    if kind.replace("u", "i") != value.dtype.kind.replace("u", "i"):
        declared = mil.types.builtin_to_string(var.dtype)
        raise TypeError(f"{op.op_type} gives {value.dtype}, but declares {declared}")
    return value


def evaluate(function: Any, *inputs: Any, state: Sequence[Any] = ()) -> list[Any]:
    """The outputs of a function that has no control flow. It overwrites the arrays of `state`."""
    kept = [name for name, var in function.inputs.items() if mil.types.is_state(var.sym_type)]
    if kept and not state:
        raise NotImplementedError("the program has state, and no first values were given")
    given = dict(zip([name for name in function.inputs if name not in kept], inputs, strict=True))
    values = values_of(function, function.operations, given | dict(zip(kept, state, strict=True)))
    with np.errstate(all="ignore"):
        for name, array in zip(kept, state, strict=True):
            array[...] = values[function.inputs[name]]
        return [
            np.asarray(values[v], mil.types.nptype_from_builtin(v.dtype)) for v in function.outputs
        ]


def values_of(
    function: Any, operations: Iterable[Any], inputs: Mapping[str, Any]
) -> dict[Any, Any]:
    """By variable: the inputs, the state as these ops leave it, and what they make."""
    values: dict[Any, Any] = {}

    def read(var: Any) -> Any:
        return [*map(read, var)] if isinstance(var, (list, tuple)) else values[var]

    with np.errstate(all="ignore"):
        for name, value in inputs.items():
            var = function.inputs[name]
            shape = np.shape(value) or var.shape  # [] is [1]
            values[var] = stored(var, np.asarray(value).reshape(shape))
        for op in operations:
            if op.op_type == "const":
                result = op.val.val
            elif op.op_type == "read_state":
                result = read(op.input)
            elif op.op_type == "coreml_update_state":
                result = values[op.state] = read(op.value)
            elif op.op_type.startswith(("constexpr_lut", "constexpr_sparse")):
                result = decompressed(op, {name: read(var) for name, var in op.inputs.items()})
            else:
                result = OPS[op.op_type](**{name: read(var) for name, var in op.inputs.items()})
            results = result if isinstance(result, list) else [result]
            for var, value in zip(op.outputs, results, strict=True):
                values[var] = stored(var, checked(op, var, value))
    return values


def decompressed(op: Any, operands: Mapping[str, Any]) -> Any:
    """By coremltools itself. From iOS18, an operand may be the result of another such op."""
    if "shape" in operands:
        return op.materialized_val_inference()
    result = op.decompress(**{name: operands.get(name) for name in op.input_spec.input_types})
    return list(result) if isinstance(result, tuple) else result


def op_types(function: Any) -> set[str]:
    """Those that `evaluate` looks up."""
    return {op.op_type for op in function.operations} - {"const"}
