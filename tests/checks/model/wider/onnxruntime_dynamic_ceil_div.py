"""-(-n // 4) of a dynamic length rounds down: 10 rows give 2 blocks, and should give 3."""

import torch

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def forward(self, x):
        blocks = -(-x.shape[0] // 4)
        return x.sum(0) / blocks


def inputs() -> tuple:
    return (torch.ones(8, 2),)


def dynamic_shapes():
    return ({0: torch.export.Dim("rows", min=2, max=64)},)


def more_inputs() -> list:
    return [(torch.ones(10, 2),)]
