"""Exits non-zero while the bug lives.

TypeError: float() argument must be a string or a real number, not 'Node'
"""

import torch
from coreai_torch import TorchConverter
from coreai_torch import get_decomp_table
from torch.export import Dim


class Model(torch.nn.Module):
    def forward(self, x0):
        return (torch.full_like(x0, x0.shape[3]),)


def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]])
    return (x0,)


def compile_model(model, inputs, dynamic_shapes=None):
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(get_decomp_table())
    TorchConverter().add_exported_program(exported).to_coreai()


compile_model(Model().eval(), inputs(), dynamic_shapes=({3: Dim('s0', min=2, max=3)},))
