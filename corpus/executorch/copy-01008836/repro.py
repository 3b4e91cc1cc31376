"""Exits non-zero while the bug lives.

wrong values
"""

import torch
from executorch import exir
from executorch.runtime import Runtime

aten = torch.ops.aten


class Model(torch.nn.Module):
    def forward(self, x0, x1):
        return (aten.copy.default(x1, x0),)


def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]]).clone(memory_format=torch.channels_last)
    x1 = torch.tensor([[[[2.0, 3.0]], [[4.0, 5.0]]]])
    return (x0, x1)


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
outputs = run_model(*inputs())
seen = torch.as_tensor(outputs[0])
in_float64 = [x.double() for x in inputs()]
expected = Model().double()(*in_float64)[0].to(torch.float32)
torch.testing.assert_close(seen, expected)
