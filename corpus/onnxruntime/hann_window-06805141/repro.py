"""Exits non-zero while the bug lives.

wrong values
"""

import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'

import onnxruntime
import torch


class Model(torch.nn.Module):
    def forward(self):
        return (torch.hann_window(1),)


def inputs():
    return ()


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
    return lambda *tensors: program(*(x.contiguous() for x in tensors))


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected)
