"""Exits non-zero while the bug lives.

wrong values
"""

import os

os.environ['TVM_NUM_THREADS'] = '1'

from math import nan

import torch
import tvm
from torch.utils.dlpack import from_dlpack
from tvm.relax.frontend.torch import from_exported_program


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0 != 0.5,)


def inputs():
    x0 = torch.tensor([nan])
    return (x0,)


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs)
    exported = exported.run_decompositions(torch.export.default_decompositions())
    module = from_exported_program(exported, run_ep_decomposition=False)
    built = tvm.compile(module, target="llvm")
    main = tvm.relax.VirtualMachine(built, tvm.cpu())["main"]

    def run(*tensors):
        copies = (x.clone(memory_format=torch.contiguous_format) for x in tensors)
        return [from_dlpack(y) for y in main(*map(tvm.runtime.from_dlpack, copies))]
    return run


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected)
