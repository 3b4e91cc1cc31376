"""Exits non-zero while the bug lives.

wrong values
"""

import importlib
import sys
from math import nan

import torch


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0 >= 0.5,)


def inputs():
    x0 = torch.tensor([nan])
    return (x0,)


def import_openvino():
    sys.modules['openvino_telemetry'] = None
    return importlib.import_module('openvino')


def on_cpu(source):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    openvino = import_openvino()
    return openvino.compile_model(source, "CPU", config)


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs)
    converted = import_openvino().convert_model(exported)
    names = exported.graph_signature.user_inputs
    kept = [names.index(port.get_node().get_friendly_name()) for port in converted.inputs]
    converted.reshape({port: list(inputs[index].shape) for port, index in enumerate(kept)})
    compiled = on_cpu(converted)
    return lambda *xs: compiled([xs[index] for index in kept]).to_tuple()


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected)
