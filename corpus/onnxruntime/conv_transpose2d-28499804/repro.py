"""Exits non-zero while the bug lives: wrong values."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch

aten = torch.ops.aten


def compile_model(model, inputs, optimize=True, level='ORT_ENABLE_ALL'):
    exported = torch.export.export(model, inputs)
    program = torch.onnx.export(exported, optimize=optimize, verbose=False)
    assert program is not None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    program.initialize_inference_session(lambda data: onnxruntime.InferenceSession(data, options, ['CPUExecutionProvider']))
    return lambda *tensors: program(*(x.contiguous() for x in tensors))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_parameter('c0', torch.nn.Parameter(torch.tensor([[[[1.0]]], [[[2.0]]]]), requires_grad=False))
        self.register_parameter('c1', torch.nn.Parameter(torch.tensor([2.0, 3.0]), requires_grad=False))
        self.register_buffer('c2', torch.tensor([[[[3.0]], [[4.0]]]]))

    def forward(self):
        c0 = self.c0
        c1 = self.c1
        c2 = self.c2
        v0 = aten.conv_transpose2d.input(c2, c0, bias=c1, groups=2)
        return (v0,)


def inputs():
    return ()


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = outputs[0]
assert tuple(seen.shape) == (1, 2, 1, 1), seen.shape
seen = np.array(seen.tolist())
expected = np.array([[[[5.0]], [[11.0]]]], 'float32')  # torch, in float64
tolerance = np.array([[[[9.86e-06]], [[2.3e-05]]]])
close = np.isclose(seen, expected, rtol=0, atol=tolerance, equal_nan=True)
assert close.all(), f"expected {expected}, but got {seen}"
