"""Exits non-zero while the bug lives.

TractError: Evaluating #2  t2_0  CumSum
"""

import os

os.environ['RUST_BACKTRACE'] = '0'

import tempfile

import onnx
import torch
import tract


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0.cumsum(0),)


def inputs():
    x0 = torch.tensor([1, 2], dtype=torch.int32)
    return (x0,)


TEXT = """
<ir_version: 10, opset_import: ["" : 22]>
model (int32[2] x0) => (int64[2] t2_0) {
  t0_0 = Cast <to = 7> (x0)
  t1_0 = Constant <value = int64 {0}> ()
  t2_0 = CumSum (t0_0, t1_0)
}"""


def with_weights(text, model):
    proto = onnx.parser.parse_model(text)
    for index, weight in enumerate((*model.parameters(), *model.buffers())):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), f'w{index}'))
    return proto


def on_tract(proto):
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(proto, file.name)
        typed = tract.onnx().load(file.name).into_model()
    runnable = typed.into_runnable()
    return lambda feeds: [y.to_numpy() for y in runnable.run(list(feeds.values()))]


def on_tensors(run, names):
    return lambda *xs: list(run({names[i]: x.numpy().copy() for i, x in enumerate(xs)}))


def compile_model(model, inputs):
    proto = with_weights(TEXT, model)
    names = [port.name for port in proto.graph.input]
    return on_tensors(on_tract(proto), names)


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
