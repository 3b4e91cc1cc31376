"""The gradient of an average pool's overhanging ceil_mode window is divided by the whole kernel:
1/4 where it should be 1/3.
"""

import torch
import torch.nn.functional as F

TARGET = "inductor"
GRADIENTS = True


class Model(torch.nn.Module):
    def forward(self, x):
        return F.avg_pool1d(x, 4, ceil_mode=True)


def inputs() -> tuple:
    return (torch.arange(7.0).reshape(1, 1, 7),)
