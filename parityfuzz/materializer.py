"""Drop-in replacements for coremltools' ways to fix a model's shapes and to join models.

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
from coremltools.converters.mil.mil import Program, types
from coremltools.converters.mil.mil.passes.defs import symbol_transform
from coremltools.converters.mil.mil.passes.pass_pipeline import PassPipelineManager
from coremltools.converters.mil.mil.passes.pass_registry import register_pass

__all__ = [
    "install",
    "materialize_dynamic_shape_mlmodel",
    "materialize_symbolic_shape_program",
    "save_multifunction",
]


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

    prog.export_as_multifunction = list(prog.functions) != ["main"]
    oldest = ct.target.iOS18 if prog.export_as_multifunction else 0
    result = _as_model(prog, max(oldest, spec.specificationVersion))
    kept = prog.functions.keys() - function_name_to_materialization_map.keys()
    _restore_description(result._spec.description, spec.description, kept)
    result.save(destination_path)


def save_multifunction(desc: Any, destination_path: str) -> None:
    """Save a `MultiFunctionDescriptor` as one model, as the function in `ct.utils` does.

    Unlike that one, it stores equal weights once however their source models stored them.
    """
    parts = desc._functions()
    if desc.default_function_name not in parts:
        raise ValueError(
            f"default_function_name must be one of {list(parts)}, "
            f"and is {desc.default_function_name!r}"
        )
    specs = {path: desc._modelpath_to_spec[path] for path, _ in parts.values()}
    version = max(ct.target.iOS18, *(spec.specificationVersion for spec in specs.values()))
    sources = {path: load(spec, version, _weights_folder(path)) for path, spec in specs.items()}
    prog = Program()
    description = ct.proto.Model_pb2.ModelDescription(
        defaultFunctionName=desc.default_function_name
    )
    for name, (path, source_name) in parts.items():
        prog.add_function(name, sources[path].functions[source_name])
        _copy_interface(description.functions.add(name=name), specs[path].description, source_name)
    prog.default_function_name, prog.export_as_multifunction = desc.default_function_name, True
    _as_model(prog, version, model_description=description).save(destination_path)


def _weights_folder(path: str) -> str:
    if (folder := ct.utils._try_get_weights_dir_path(path)) is None:
        raise ValueError(f"{path} has no weights folder: it must be an ML program's .mlpackage")
    return str(folder)


def _as_model(prog: Any, version: int, **options: Any) -> Any:
    _share_equal_weights(prog)
    prog.skip_all_passes = True
    return mil_convert(
        prog,
        convert_from="milinternal",
        convert_to="mlprogram",
        specification_version=version,
        compute_units=ct.ComputeUnit.CPU_ONLY,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
        **options,
    )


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
    # coremltools also compares `weight_key`, which only says where a value was loaded from.
    for op in (op for function in prog.functions.values() for op in _consts(function)):
        const = op.outputs[0]
        if isinstance(const.val, np.ndarray) and const.val.dtype.kind in "iuf":
            digest = hashlib.sha256(np.ascontiguousarray(const.val).data).hexdigest()
            kind = types.builtin_to_string(const.dtype)
            op._weight_id = repr((kind, const.shape, digest))  # the setter refuses a second id


def _restore_description(new: Any, old: Any, kept: set[str]) -> None:
    """A program does not hold what the model's description said, such as its input ranges."""
    new.metadata.MergeFrom(old.metadata)
    for function in new.functions:
        if function.name in kept:
            _copy_interface(function, old, function.name)


def _copy_interface(function: Any, model: Any, name: str) -> None:
    """Describe `function` as the description `model` describes its function `name`."""
    source = next((each for each in model.functions if each.name == name), model)
    for field in ("input", "output", "state"):
        function.ClearField(field)
        getattr(function, field).extend(getattr(source, field))
    function.predictedFeatureName = source.predictedFeatureName
    function.predictedProbabilitiesName = source.predictedProbabilitiesName
