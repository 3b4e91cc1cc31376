"""Exits non-zero while the bug lives.

RuntimeError: Exception from src/inference/src/cpp/core.cpp:117:
"""

import importlib
import sys
from pathlib import Path

import onnx
import torch
from safetensors.numpy import load_file

try:
    STORED = load_file(Path(__file__).with_name('repro.safetensors'))
except Exception as error:
    print("cannot read repro.safetensors, so nothing was tested:", error, file=sys.stderr)
    sys.exit(2)


class Model(torch.nn.Module):
    def forward(self, x0, x1):
        return (x0[:-120].gather(1, x1),)


def inputs():
    x0 = torch.tensor(STORED['x0'])
    x1 = torch.tensor([[0], [0], [0], [0], [0], [0], [0], [0], [0]])
    return (x0, x1)


def import_openvino():
    sys.modules['openvino_telemetry'] = None
    return importlib.import_module('openvino')


def on_cpu(converted):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return import_openvino().compile_model(converted, "CPU", config)


TEXT = """
<ir_version: 10, opset_import: ["" : 22]>
model (float[129, 1] x0, int64[9, 1] x1) => (float[9, 1] t5_0) {
  t0_0 = Constant <value = int64[1] {0}> ()
  t1_0 = Constant <value = int64[1] {-120}> ()
  t2_0 = Constant <value = int64[1] {0}> ()
  t3_0 = Constant <value = int64[1] {1}> ()
  t4_0 = Slice (x0, t0_0, t1_0, t2_0, t3_0)
  t5_0 = GatherElements <axis = 1> (t4_0, x1)
}"""


def with_weights(text, model):
    proto = onnx.parser.parse_model(text)
    for index, weight in enumerate((*model.parameters(), *model.buffers())):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), f'w{index}'))
    return proto


def on_openvino(proto):
    compiled = on_cpu(import_openvino().Core().read_model(proto.SerializeToString()))
    names = {name for port in compiled.inputs for name in port.names}
    return lambda feeds: compiled({name: feeds[name] for name in names & {*feeds}}).to_tuple()


def on_tensors(run, names):
    return lambda *xs: list(run({names[i]: x.numpy().copy() for i, x in enumerate(xs)}))


def compile_model(model, inputs):
    proto = with_weights(TEXT, model)
    names = [port.name for port in proto.graph.input]
    return on_tensors(on_openvino(proto), names)


compile_model(Model().eval(), inputs())
