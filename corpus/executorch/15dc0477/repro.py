"""Exits non-zero while the bug lives.

wrong values
"""

import torch
from executorch import exir
from executorch.runtime import Runtime


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0,)


def relaid(inputs, layout):

    def one(x):
        if layout == 'sliced':
            return torch.stack([torch.zeros_like(x), x], -1).contiguous()[..., 1]
        if x.ndim < 2 or not x.is_contiguous():
            return x.contiguous()
        channels = int(x.ndim > 2)
        return x.movedim(channels, -1).contiguous().movedim(-1, channels)
    return tuple((one(x) if isinstance(x, torch.Tensor) else x for x in inputs))


def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    return (x0,)


def inputs1():
    x0 = torch.tensor([[[[2.0, 3.0]], [[4.0, 5.0]]]])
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
outputs = run_model(*relaid(inputs1(), "permuted"))
seen = torch.as_tensor(outputs[0])
expected = torch.tensor([[[[2.0, 3.0]], [[4.0, 5.0]]]])  # computed in float64
torch.testing.assert_close(seen, expected)
