"""Global 1-D average pooling over a dynamic length crashes the converter; it should give the mean
of each row.
"""

import torch
import torch.nn.functional as F

TARGET = "coreml"


class Model(torch.nn.Module):
    def forward(self, x):
        return F.adaptive_avg_pool1d(x, 1)


def inputs() -> tuple:
    return (torch.arange(12.0).reshape(1, 2, 6),)


def dynamic_shapes():
    return ({2: torch.export.Dim("length", min=2, max=32)},)


def more_inputs() -> list:
    return [(torch.arange(18.0).reshape(1, 2, 9),)]
