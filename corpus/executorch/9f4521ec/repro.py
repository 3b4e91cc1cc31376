"""Exits non-zero while the bug lives.

RuntimeError: [tensor_parser_portable.cpp:189] getTensorDataPtr() failed: 0x23
"""

import gc
import os
import tempfile

import torch
from executorch import exir
from executorch.runtime import Runtime


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.c0 = torch.nn.Parameter(torch.zeros([0], dtype=torch.float32), requires_grad=False)

    def forward(self):
        return (self.c0,)


def inputs():
    return ()


def new_path():
    return os.path.join(tempfile.mkdtemp(), "model.pte")


def compile_model(model, inputs):

    def accepted(x):
        last = x.is_contiguous(memory_format=torch.channels_last)
        last = last and (not x.is_contiguous() or x.dim_order() == (0, 2, 3, 1))
        return x.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
    exported = torch.export.export(model, tuple(map(accepted, inputs)))
    partitioners = []
    edge = exir.to_edge_transform_and_lower(exported, partitioner=partitioners)
    program = edge.to_executorch()
    len(exported.graph_signature.user_outputs)
    program.save((path := new_path()))
    del exported, edge, program
    gc.collect()
    loaded = Runtime.get().load_program(path)
    loaded.load_method("forward")


compile_model(Model().eval(), inputs())
