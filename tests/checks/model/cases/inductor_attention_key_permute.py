"""Attention fusion mistakes a non-transposing key permutation for a transpose."""

import torch

TARGET = "inductor"


class Model(torch.nn.Module):
    def forward(self, q, k, v):
        logits = torch.matmul(q, k.permute(0, 1, 2, 3)) * 0.5
        return torch.matmul(logits.softmax(-1), v)


def inputs():
    g = torch.Generator().manual_seed(1)
    return tuple(torch.randn(2, 2, 4, 4, generator=g) for _ in range(3))
