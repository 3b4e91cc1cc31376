"""Exits non-zero while the bug lives.

wrong values
"""

import importlib
import sys

import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    def forward(self, x0):
        return (F.softplus(x0, threshold=1),)


def inputs():
    x0 = torch.tensor([1.3])
    return (x0,)


def import_openvino():
    sys.modules['openvino_telemetry'] = None
    return importlib.import_module('openvino')


def on_cpu(converted):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return import_openvino().compile_model(converted, "CPU", config)


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs)
    shapes = [list(x.shape) for x in inputs]
    compiled = on_cpu(import_openvino().convert_model(exported, input=shapes))
    return lambda *xs: compiled([x.contiguous() for x in xs]).to_tuple()


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected, rtol=0, atol=3e-06)
