"""Exits non-zero while the bug lives.

SIGABRT: [tensor_ptr.cpp:104] In function make_tensor_ptr(), assert failed (strides[i] == computed_strides[i] || sizes[i] == 1): invalid strides for dim 1: 1!= 2 while its size is 2 != 1
"""

import torch
from executorch import exir
from executorch.runtime import Runtime


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def inputs():
    x0 = torch.zeros(0, dtype=torch.float32).as_strided((0, 2, 2, 1), (4, 1, 2, 2), 0).copy_(torch.zeros([0, 2, 2, 1], dtype=torch.float32))
    return (x0,)


def compile_model(model, inputs):

    def accepted(x):
        last = x.is_contiguous(memory_format=torch.channels_last)
        last = last and (not x.is_contiguous() or x.dim_order() == (0, 2, 3, 1))
        return x.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
    exported = torch.export.export(model, tuple(map(accepted, inputs)))
    partitioners = []
    edge = exir.to_edge_transform_and_lower(exported, partitioner=partitioners)
    program = edge.to_executorch()
    count = len(exported.graph_signature.user_outputs)
    loaded = Runtime.get().load_program(program.buffer)
    loaded.load_method("forward")
    return lambda *xs: loaded.load_method("forward").execute([accepted(x) for x in xs])[-count:]


run_model = compile_model(Model().eval(), inputs())
run_model(*inputs())
