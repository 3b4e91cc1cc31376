"""Drop-in replacements for coremltools' ways to give a dynamic-shape model fixed shapes.

The stock pass derives a const's `weight_id` from its name, so consts of the same name in two
source functions are saved as one weight. The names and signatures here are the stock ones.
"""

import hashlib
import uuid
from collections.abc import Iterator
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.converter import mil_convert
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.passes.defs import symbol_transform
from coremltools.converters.mil.mil.passes.pass_pipeline import PassPipelineManager
from coremltools.converters.mil.mil.passes.pass_registry import register_pass

__all__ = ["install", "materialize_dynamic_shape_mlmodel", "materialize_symbolic_shape_program"]


class materialize_symbolic_shape_program(symbol_transform.materialize_symbolic_shape_program):  # type: ignore[misc]  # noqa: N801
    """The stock pass, with weight ids that cannot collide.

    The functions made from one source share its weights, and a const that has an id keeps it.
    """

    def apply(self, prog: Any) -> None:
        source = prog.functions.get(self.source_function_name)
        for op in _consts(source) if source is not None else ():
            # No name is unique: functions get replaced, and move between programs. An id never
            # reaches the saved model, so a random one leaves the output reproducible.
            if op.weight_id is None:
                op.weight_id = f"weight_{uuid.uuid4().hex}"
        super().apply(prog)


def install() -> None:
    """Make this process's pass pipelines use our pass under the stock name."""
    register_pass(namespace="common", override=True)(materialize_symbolic_shape_program)


def materialize_dynamic_shape_mlmodel(
    dynamic_shape_mlmodel: Any,
    function_name_to_materialization_map: dict[str, dict[str, tuple[int, ...]]],
    destination_path: str,
    source_function_name: str = "main",
) -> None:
    """Save the model with fixed-shape copies of one function, as the one in `ct.utils` does.

    Unlike that one, it leaves the given model unchanged, so it can be called again. It keeps the
    precision, the default function, the metadata and the input ranges, and stores equal weights
    once.
    """
    spec = _checked_spec(dynamic_shape_mlmodel)
    prog = load(spec, spec.specificationVersion, dynamic_shape_mlmodel.weights_dir)
    prog.default_function_name = spec.description.defaultFunctionName or "main"
    materialize = materialize_symbolic_shape_program()
    materialize.source_function_name = source_function_name
    materialize.function_name_to_materialization_map = function_name_to_materialization_map
    materialize(prog)

    pipeline = ct.PassPipeline.DEFAULT
    pipeline.remove_passes({"common::add_fp16_cast", "common::add_int16_cast"})
    PassPipelineManager.apply_pipeline(prog, pipeline)
    _share_equal_weights(prog)

    prog.skip_all_passes = True
    prog.export_as_multifunction = list(prog.functions) != ["main"]
    oldest = ct.target.iOS18 if prog.export_as_multifunction else 0
    result = mil_convert(
        prog,
        convert_from="milinternal",
        convert_to="mlprogram",
        specification_version=max(oldest, spec.specificationVersion),
        compute_units=ct.ComputeUnit.CPU_ONLY,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
    )
    kept = prog.functions.keys() - function_name_to_materialization_map.keys()
    _restore_description(result._spec.description, spec.description, kept)
    result.save(destination_path)


def _checked_spec(model: Any) -> Any:
    if not isinstance(model, ct.models.MLModel):
        raise ValueError(f"expected a ct.models.MLModel, got {type(model).__name__}")
    spec = model.get_spec()
    for function in spec.description.functions or [spec.description]:
        for feature in (*function.input, *function.output):
            if feature.type.WhichOneof("Type") != "multiArrayType":
                raise NotImplementedError(f"only tensors are handled, and {feature.name!r} is none")
    return spec


def _consts(block: Any) -> Iterator[Any]:
    for op in block.operations:
        if op.op_type == "const":
            yield op
        for inner in op.blocks:
            yield from _consts(inner)


def _share_equal_weights(prog: Any) -> None:
    # A loaded program has no ids, and the passes make new consts, so sharing is found anew.
    for op in (op for function in prog.functions.values() for op in _consts(function)):
        const = op.outputs[0]
        if isinstance(const.val, np.ndarray) and const.val.dtype.kind in "iuf":
            digest = hashlib.sha256(np.ascontiguousarray(const.val).data).hexdigest()
            kind = (getattr(op, "weight_key", None), types.builtin_to_string(const.dtype))
            op._weight_id = repr((kind, const.shape, digest))  # the setter refuses a second id


def _restore_description(new: Any, old: Any, kept: set[str]) -> None:
    """A program does not hold what the model's description said, such as its input ranges."""
    new.metadata.MergeFrom(old.metadata)
    old_functions = {function.name: function for function in old.functions} or {"main": old}
    for function in new.functions:
        if function.name in kept:
            for field in ("input", "output", "state"):
                function.ClearField(field)
                getattr(function, field).extend(getattr(old_functions[function.name], field))
