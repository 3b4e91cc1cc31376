"""Imports a tool and compiles one small model with it, as its user would without parityfuzz.

python benchmarks/compile_once.py coreml|onnxruntime|xnnpack|inductor
"""

import os
import sys

os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")

import torch


def coreml(model, inputs):
    import coremltools as ct

    ct.convert(torch.export.export(model, inputs).run_decompositions({}), skip_model_load=True)


def onnxruntime(model, inputs):
    torch.onnx.export(model, inputs, verbose=False)(*inputs)


def xnnpack(model, inputs):
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.runtime import Runtime

    exported = torch.export.export(model, inputs)
    edge = exir.to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    program = Runtime.get().load_program(edge.to_executorch().buffer)
    program.load_method("forward").execute(inputs)


def inductor(model, inputs):
    torch.compile(model, fullgraph=True)(*inputs)


if __name__ == "__main__":
    layers = torch.nn.Linear(4, 4), torch.nn.GELU(), torch.nn.Softmax(0)
    with torch.no_grad():
        globals()[sys.argv[1]](torch.nn.Sequential(*layers).eval(), (torch.ones(2, 4),))
