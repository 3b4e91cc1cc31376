"""coremltools' materializer and ours, observed in memory and after saving and reloading."""

import contextlib
import functools
import re
import tempfile
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import types

from parityfuzz.cases.array import Array
from parityfuzz.cases.verdict import Traits
from parityfuzz.cases.weights import Function, Program, Value, WeightsCase, step_name
from parityfuzz.emit import weights_source
from parityfuzz.targets.base import Target, stage

_PASSES = "coremltools.converters.mil.mil.passes"


class StockMaterializer(Target[WeightsCase]):
    traits = Traits(stretch=24, instrument=(_PASSES,))
    # Binds the names that a case's source calls.
    imports = (
        f"from {_PASSES}.defs.symbol_transform import materialize_symbolic_shape_program\n"
        "from coremltools.models.utils import materialize_dynamic_shape_mlmodel\n"
        "from coremltools.models.utils import save_multifunction\n"
    )

    def __init__(self) -> None:
        self.scope: dict[str, Any] = {}
        exec(weights_source.IMPORTS + self.imports, self.scope)

    def repro(self, case: WeightsCase) -> str:
        return self.imports

    def run(self, case: WeightsCase) -> tuple[Program, ...]:
        seen: list[Program] = []
        stages = [*map(step_name, case.steps), "reload"]
        with _own_temporary_folder() as folder:
            scope = self.scope | {"folder": folder}
            for index, source in enumerate(weights_source.step_sources(case)):
                stage(stages[index])
                try:
                    # Safe to execute: the family validates model ids, and names go through repr.
                    exec(source + weights_source.open_source(case, index), scope)
                except Exception as error:
                    # The oracle decides whether this is the effect of an earlier wrong result.
                    origin = traceback.extract_tb(error.__traceback__)[-1].name
                    kind = f"{type(error).__name__} in {origin}"
                    return (*seen, Program(error=kind, message=str(error)))
                seen.append(_observe(scope["program"], scope.get("spec")))
        return tuple(seen)


class Materializer(StockMaterializer):
    traits = Traits(stretch=24, instrument=(_PASSES, "parityfuzz.materializer"))
    imports = (
        "from parityfuzz.materializer import materialize_dynamic_shape_mlmodel\n"
        "from parityfuzz.materializer import materialize_symbolic_shape_program\n"
        "from parityfuzz.materializer import save_multifunction\n"
    )


@contextlib.contextmanager
def _own_temporary_folder() -> Iterator[str]:
    """coremltools keeps its temporary packages until the process ends."""
    outer = tempfile.tempdir
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder
        try:
            yield folder
        finally:
            tempfile.tempdir = outer


def _observe(program: Any, spec: Any) -> Program:
    if spec is None:
        return Program({name: _function(f) for name, f in program.functions.items()})
    # Core ML can run only those functions that the model's description lists.
    described = {f.name: f for f in spec.description.functions} or {"main": spec.description}
    functions = {
        name: _function(function, _max_rows(described[name]), _blobs(spec, name))
        for name, function in program.functions.items()
        if name in described
    }
    return Program(functions, spec.description.defaultFunctionName or "main")


def _function(
    function: Any, max_rows: int | None = None, blobs: frozenset[int] = frozenset()
) -> Function:
    rows = function.inputs["x"].shape[0]
    fixed_rows = None if types.symbolic.is_symbolic(rows) else int(rows)
    return Function(fixed_rows, tuple(map(_value, function.outputs)), max_rows, blobs)


def _max_rows(description: Any) -> int | None:
    ranges = description.input[0].type.multiArrayType.shapeRange.sizeRanges
    return int(ranges[0].upperBound) if ranges else None


def _blobs(spec: Any, function: str) -> frozenset[int]:
    text = str(spec.mlProgram.functions[function])
    return frozenset(map(int, re.findall(r"offset: (\d+)", text)))


def _value(var: Any) -> Value:
    if var.op is None:
        return Value("input", var.name, _dtype_name(var.dtype))
    if var.op.op_type == "const":
        const = Array.of(var.val)
        return Value("const", var.name, const.dtype, const=const, weight_id=var.op.weight_id)
    inputs = {
        name: _value(operand)
        for name, operand in var.op.inputs.items()
        if not isinstance(operand, list | tuple) and not isinstance(operand.val, str)
    }
    return Value(var.op.op_type, var.name, _dtype_name(var.dtype), inputs)


@functools.cache
def _dtype_name(dtype: Any) -> str:
    return str(np.dtype(types.nptype_from_builtin(dtype)).name)
