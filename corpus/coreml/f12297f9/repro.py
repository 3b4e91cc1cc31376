"""Exits non-zero while the bug lives: AssertionError: tensor value not consistent between torch ir and state_dict."""

import functools
import math
import re
import tempfile
from math import inf, nan
import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil import mil
from coremltools.converters.mil.frontend.milproto.load import load


def compile_model(model, inputs, frontend='trace', precision='float32', deployment='iOS15', core_aten=False, optimize=True):
    program, types = capture(model, inputs, frontend, core_aten)
    pipeline = ct.PassPipeline.DEFAULT
    if not optimize:
        needed = 'lower_|dtypes|names|_cast|guard_|const_elim|dead_code|dynamic_linear|high_rank'
        pipeline.passes = [name for name in pipeline.passes if re.search(needed, name)]
    with tempfile.TemporaryDirectory() as folder:
        package = ct.convert(program, inputs=types, compute_precision=ct.precision(precision), minimum_deployment_target=ct.target[deployment], pass_pipeline=pipeline, skip_model_load=True, package_dir=folder + '/model.mlpackage')
        spec = ct.utils.load_spec(package.package_path)
        main = load(spec, spec.specificationVersion, package.weights_dir).functions['main']
    return functools.partial(evaluate, main)


def capture(model, inputs, frontend, core_aten):
    inputs = tuple((x.clone(memory_format=torch.contiguous_format) for x in inputs))
    if frontend == 'trace':
        types = [ct.TensorType(shape=x.shape, dtype=x.numpy().dtype.type) for x in inputs]
        return (torch.jit.trace(model, inputs, check_trace=False), types)
    return (torch.export.export(model, inputs).run_decompositions(None if core_aten else {}), None)


# Prediction needs a Mac, so NumPy runs the program, by MIL's specification.
def stored(var, value):
    if mil.types.is_float(var.dtype):
        return np.asarray(value, np.float32).astype(np.float64)[()]
    value = np.asarray(value).astype(mil.types.nptype_from_builtin(var.dtype))
    return (value.astype(np.int64) if mil.types.is_int(var.dtype) else value)[()]

def checked(op, var, value):
    value = np.asarray(value)
    sizes = zip(var.shape, value.shape, strict=False)
    known = [a == b for a, b in sizes if isinstance(a, (int, np.integer))]
    if len(var.shape) != value.ndim or not all(known):
        raise ValueError(f'{op.op_type} gives the shape {value.shape}, but declares {var.shape}')
    kind = np.dtype(mil.types.nptype_from_builtin(var.dtype)).kind
    if kind.replace('u', 'i') != value.dtype.kind.replace('u', 'i'):
        declared = mil.types.builtin_to_string(var.dtype)
        raise TypeError(f'{op.op_type} gives {value.dtype}, but declares {declared}')
    return value

def evaluate(function, *inputs):
    values = {}

    def read(var):
        return [*map(read, var)] if isinstance(var, (list, tuple)) else values[var]
    with np.errstate(all='ignore'):
        for var, value in zip(function.inputs.values(), inputs, strict=True):
            values[var] = stored(var, np.asarray(value).reshape(var.shape))
        for op in function.operations:
            if op.op_type == 'const':
                result = op.val.val
            else:
                result = OPS[op.op_type](**{name: read(var) for name, var in op.inputs.items()})
            results = result if isinstance(result, list) else [result]
            for var, value in zip(op.outputs, results, strict=True):
                values[var] = stored(var, checked(op, var, value))
        return [np.asarray(values[v], mil.types.nptype_from_builtin(v.dtype)) for v in function.outputs]

class Ops(dict):
    def __missing__(self, name):  # any other op is left to coremltools' constant folding
        def fold(**arguments):
            with mil.Function({}, opset_version=ct.target.iOS15):
                result = getattr(mil.Builder, name)(**arguments)
            return [v.val for v in result] if isinstance(result, (list, tuple)) else result.val
        return fold

OPS = Ops(
)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_parameter('c0', torch.nn.Parameter(torch.tensor([nan]), requires_grad=False))

    def forward(self):
        c0 = self.c0
        return (c0,)


def inputs():
    return ()


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
