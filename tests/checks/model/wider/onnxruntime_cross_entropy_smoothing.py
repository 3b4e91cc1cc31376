"""cross_entropy ignores label_smoothing: the loss is 0.018, and should be 1.018."""

import torch
import torch.nn.functional as F

TARGET = "onnxruntime"


class Model(torch.nn.Module):
    def forward(self, logits, labels):
        return F.cross_entropy(logits, labels, label_smoothing=0.5)


def inputs() -> tuple:
    return (torch.tensor([[4.0, 0.0], [0.0, 4.0]]), torch.tensor([0, 1]))
