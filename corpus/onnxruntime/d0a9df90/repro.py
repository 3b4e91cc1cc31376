"""Exits non-zero while the bug lives.

wrong values
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def inputs():
    x0 = torch.zeros(4, dtype=torch.float32).as_strided((2, 2), (1, 2), 0).copy_(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    return (x0,)


def compile_model(model, inputs, optimize=False, level='ORT_ENABLE_ALL', dynamic_shapes=None):
    # stage: export
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    # stage: convert
    program = torch.onnx.export(exported, optimize=optimize, verbose=False)
    assert program is not None
    # stage: load
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry('session.x64quantprecision', '1')
    options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    program.initialize_inference_session(lambda data: onnxruntime.InferenceSession(data, options, ['CPUExecutionProvider']))
    paired = [end.meta['val'].is_complex() for end in exported.graph.output_node().args[0]]
    return lambda *tensors: [torch.view_as_complex(y) if is_pair else y for y, is_pair in zip(program(*(x.contiguous() for x in tensors)), paired, strict=False)]


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = outputs[0]
assert tuple(seen.shape) == (2, 2), seen.shape
seen = np.array(seen.tolist())
expected = np.array([[1.0, 2.0], [3.0, 4.0]], 'float32')  # torch, in float64
np.testing.assert_array_equal(seen, expected)
