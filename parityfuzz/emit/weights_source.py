"""A weights case as Python source. The target and repro.py run the same text.

It needs four globals: `folder`, and the target's `materialize_symbolic_shape_program`,
`materialize_dynamic_shape_mlmodel` and `save_multifunction`.
"""

from collections.abc import Iterator

from parityfuzz.cases.weights import (
    MAX_ROWS,
    AddFunction,
    Const,
    Convert,
    Deduplicate,
    Materialize,
    MaterializeModel,
    SaveMultifunction,
    Step,
    WeightsCase,
)

IMPORTS = """\
import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb, mil
from coremltools.converters.mil.frontend.milproto.load import load
"""
RELOAD = """\
spec = model.get_spec()
program = load(spec, spec.specificationVersion, model.weights_dir)
"""
_SAVE_PROGRAM = """\
program.default_function_name = next(iter(program.functions))
program.export_as_multifunction = program.skip_all_passes = True
model = ct.converters.mil.converter.mil_convert(
    program, "milinternal", "mlprogram", ct.ComputeUnit.CPU_ONLY, skip_model_load=True,
    specification_version=ct.target.iOS18, pass_pipeline=ct.PassPipeline.EMPTY)
"""
_MIL_TYPES = {"float16": "fp16", "float32": "fp32", "int32": "int32"}


def step_sources(case: WeightsCase) -> list[str]:
    """One piece for each `Program` that a target observes."""
    pieces = ["\n".join(_lines(case, step)) + "\n" for step in case.steps]
    if case.saves_models:
        return pieces
    return ["program = mil.Program()\n" + pieces[0], *pieces[1:], _SAVE_PROGRAM]


def open_source(case: WeightsCase, index: int) -> str:
    """Lines that bind `program` and `spec` to what piece `index` saved, if anything."""
    if index == len(case.steps):
        return RELOAD
    step = case.steps[index]
    if isinstance(step, Convert | SaveMultifunction | MaterializeModel):
        return f"model = {_open(step.result)}\n{RELOAD}"
    return ""


def values_source(const: Const) -> str:
    values = f"np.arange({const.size}) + {const.start}.1"
    if const.bump:
        values += f" + {const.bump} * (np.arange({const.size}) == {const.size - 1})"
    reshape = f".reshape{const.shape}" * (len(const.shape) > 1)
    return f"({values}).astype({const.dtype!r}){reshape}"


def _lines(case: WeightsCase, step: Step) -> Iterator[str]:
    match step:
        case AddFunction():
            yield from _function("function", step.consts, 18)
            yield f"program.add_function({step.name!r}, function)"
        case Deduplicate():
            yield "deduplication = mil.passes.defs.cleanup.const_deduplication()"
            yield "deduplication._deduplicate_const_across_functions(program)"
        case Materialize():
            yield "materialize = materialize_symbolic_shape_program()"
            yield f"materialize.source_function_name = {step.source!r}"
            yield f"materialize.function_name_to_materialization_map = {_shapes(step.rows)}"
            yield "materialize.apply(program)"
        case Convert():
            yield from _function("program", step.consts, step.ios)
            yield f'inputs = [ct.TensorType("x", (ct.RangeDim(1, {MAX_ROWS}), 1, 1))]'
            yield f"{step.result} = ct.convert(program, inputs=inputs, skip_model_load=True,"
            yield f"    minimum_deployment_target=ct.target.iOS{step.ios},"
            yield "    compute_precision=ct.precision.FLOAT32)  # which casts nothing"
            yield f"{step.result}.save({_path(step.result)})"
        case SaveMultifunction():
            yield "parts = ct.utils.MultiFunctionDescriptor()"
            for name, part in step.parts.items():
                yield f"parts.add_function({_path(part.model)}, {part.function!r}, {name!r})"
            yield f"parts.default_function_name = {next(iter(step.parts))!r}"
            yield f"save_multifunction(parts, {_path(step.result)})"
        case MaterializeModel():
            model = step.source.model if case.passes_object(step) else _open(step.source.model)
            yield f"materialize_dynamic_shape_mlmodel({model},"
            yield f"    {_shapes(step.rows)}, {_path(step.result)}, {step.source.function!r})"


def _function(kind: str, consts: tuple[Const, ...], ios: int) -> Iterator[str]:
    x_type = _MIL_TYPES[consts[0].compute_dtype]
    x_spec = f"mb.TensorSpec((mil.get_new_symbol(), 1, 1), mil.types.{x_type})"
    yield f"@mb.{kind}([{x_spec}], ct.target.iOS{ios})"
    yield f"def {kind}(x):"
    for index, const in enumerate(consts):
        yield f"    c = mb.const(val={values_source(const)}, name={const.name!r})"
        if const.dtype != const.compute_dtype:
            arguments = f"zero_point=np.{const.dtype}(0), scale=np.float16(1), axis=0"
            yield f"    c = mb.constexpr_affine_dequantize(quantized_data=c, {arguments})"
        c_type = _MIL_TYPES[const.compute_dtype]
        x = "x" if c_type == x_type else f"mb.cast(x=x, dtype={c_type!r})"
        yield f"    y{index} = mb.add(x={x}, y=c, name='y{index}')"
    yield f"    return {', '.join(f'y{index}' for index in range(len(consts)))}"


def _shapes(rows: dict[str, int]) -> str:
    return repr({name: {"x": (count, 1, 1)} for name, count in rows.items()})


def _path(model: str) -> str:
    return f"folder + '/{model}.mlpackage'"


def _open(model: str) -> str:
    return f"ct.models.MLModel({_path(model)}, skip_model_load=True)"
