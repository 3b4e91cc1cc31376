"""Exits non-zero while the bug lives.

Fail: [ONNXRuntimeError] : 1 : FAIL : Node () Op (Reshape) [ShapeInferenceError] Invalid position of 0.
"""

import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'

import onnxruntime
import torch

aten = torch.ops.aten


class Model(torch.nn.Module):
    def forward(self, x0, x1):
        return (aten.cross_entropy_loss.default(x0, x1),)


def inputs():
    x0 = torch.tensor([1.0])
    x1 = torch.tensor(0)
    return (x0, x1)


def new_session(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs)
    program = torch.onnx.export(exported, opset_version=None, optimize=True, verbose=False)
    assert program is not None and program.exported_program is not None
    program.initialize_inference_session(lambda data: new_session(data))


compile_model(Model().eval(), inputs())
