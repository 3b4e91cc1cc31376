"""The calls that a user of coremltools makes. repro.py quotes these functions."""

import functools
import re
import tempfile
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.frontend.milproto.load import load

from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.coreml.mil.program import evaluate


class SizesInTrace(torch.overrides.TorchFunctionMode):
    """A size is a tensor in a trace. An ATen call makes a constant of it, and Python's does not."""

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        parameters = op._schema.arguments if isinstance(op, torch._ops.OpOverload) else []
        given = dict(zip((p.name for p in parameters), args, strict=False)) | kwargs
        numbers = [given.get(p.name) for p in parameters if "Tensor" not in str(p.type)]
        if not torch.utils._pytree.tree_any(torch.is_tensor, numbers):
            return op(*args, **kwargs)
        if op._opname == "slice":
            part = slice(given.get("start"), given.get("end"), given.get("step"))
            return args[0][(slice(None),) * (given.get("dim", 0) % args[0].ndim) + (part,)]
        homes = (home for home in (torch, torch.Tensor) if hasattr(home, op._opname))
        return getattr(next(homes, torch._C._nn), op._opname)(*args, **kwargs)


def trace(model: torch.nn.Module, inputs: Tensors, dynamic_shapes: Any) -> tuple[Any, list[str]]:
    """Also the buffers that it writes. Tracing runs the model, so they get their values back."""
    buffers = {name: (x, x._version, x.clone()) for name, x in model.named_buffers()}
    if dynamic_shapes:
        with SizesInTrace():
            traced = torch.jit.trace(model, inputs, check_trace=False)
    else:
        traced = torch.jit.trace(model, inputs, check_trace=False)
    written = [name for name, (x, version, _) in buffers.items() if x._version != version]
    for name in written:
        model.get_buffer(name).copy_(buffers[name][2])
    return traced, written


def shapes_of(inputs: Tensors, dynamic_shapes: Any) -> list[list[Any]]:
    shapes: list[list[Any]] = [list(x.shape) for x in inputs]
    ranges: dict[str, Any] = {}
    for shape, dims in zip(shapes, dynamic_shapes, strict=True):
        for axis, dim in (dims or {}).items():
            own = ct.RangeDim(dim.min, dim.max, default=shape[axis])
            shape[axis] = ranges.setdefault(dim.__name__, own)
    return shapes


def capture(
    model: torch.nn.Module,
    inputs: Tensors,
    frontend: str,
    core_aten: bool,
    dynamic_shapes: Any = None,
) -> tuple[Any, dict[str, Any], list[str]]:
    """The first argument of `ct.convert`, those that describe it, and the buffers of its state."""
    inputs = tuple(x.clone(memory_format=torch.contiguous_format) for x in inputs)
    if frontend == "trace":
        stage("trace")
        traced, written = trace(model, inputs, dynamic_shapes)
        shapes = shapes_of(inputs, dynamic_shapes) if dynamic_shapes else [x.shape for x in inputs]
        types = [
            ct.TensorType(shape=shape, dtype=x.numpy().dtype.type)
            for x, shape in zip(inputs, shapes, strict=True)
        ]
        states = [
            ct.StateType(
                ct.TensorType(shape=model.get_buffer(name).shape, dtype=np.float16), name=name
            )
            for name in written
        ]
        return traced, {"inputs": types, "states": states}, written
    stage("export")
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(None if core_aten else {})
    mutated = exported.graph_signature.buffers_to_mutate.values()
    return exported, {}, [name for name in exported.graph_signature.buffers if name in mutated]


def convert(
    model: torch.nn.Module,
    inputs: Tensors,
    frontend: str,
    precision: str,
    deployment: str,
    core_aten: bool,
    optimize: bool,
    dynamic_shapes: Any = None,
) -> Compiled:
    program, described, written = capture(model, inputs, frontend, core_aten, dynamic_shapes)
    stage("convert")
    pipeline = ct.PassPipeline.DEFAULT
    if not optimize:
        needed = "lower_|dtypes|names|_cast|guard_|const_elim|dead_code|dynamic_linear|high_rank"
        pipeline.passes = [name for name in pipeline.passes if re.search(needed, name)]
    with tempfile.TemporaryDirectory() as folder:
        package = ct.convert(
            program,
            compute_precision=ct.precision(precision),
            minimum_deployment_target=ct.target[deployment],
            pass_pipeline=pipeline,
            skip_model_load=True,
            package_dir=folder + "/model.mlpackage",
            **described,
        )
        stage("reload")
        spec = ct.utils.load_spec(package.package_path)
        main = load(spec, spec.specificationVersion, package.weights_dir).functions["main"]
    state = [model.get_buffer(name).numpy() for name in written]
    return functools.partial(evaluate, main, state=state)
