"""Exits non-zero while the bug lives.

ValueError: rsqrt[0]: dtype si32 vs f32
"""

import tempfile
from pathlib import Path
from typing import Any

import torch
from coreai_torch import TorchConverter
from coreai_torch import get_decomp_table


class Model(torch.nn.Module):
    def forward(self, x0):
        return (x0.rsqrt(),)


def inputs():
    x0 = torch.tensor([1])
    return (x0,)


async def loaded(program) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        async with program.save_asset(Path(folder, 'model.aimodel')).executable() as model:
            return model.load_function('main')


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs).run_decompositions(get_decomp_table())
    signature = exported.graph_signature
    program = TorchConverter().add_exported_program(exported).to_coreai()


compile_model(Model().eval(), inputs())
