"""Exits non-zero while the bug lives.

TypeError: device() received an invalid combination of arguments - got (NoneType), but expected one of:
"""

import torch
from executorch import exir

aten = torch.ops.aten


class Model(torch.nn.Module):
    def forward(self, x0):
        v0 = aten.linspace.Scalar_Tensor(0.5, x0, 1)
        return (v0,)


def inputs():
    x0 = torch.tensor(-3.0)
    return (x0,)


def compile_model(model, inputs):

    def accepted(x):
        last = x.is_contiguous(memory_format=torch.channels_last)
        last = last and (not x.is_contiguous() or x.dim_order() == (0, 2, 3, 1))
        return x.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
    exported = torch.export.export(model, tuple(map(accepted, inputs)))
    partitioners = []
    edge = exir.to_edge_transform_and_lower(exported, partitioner=partitioners)
    edge.to_executorch()


compile_model(Model().eval(), inputs())
