"""A real image classifier, for `parityfuzz check`."""

import torch
import transformers


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.ResNetForImageClassification.from_pretrained(
            "microsoft/resnet-50"
        )

    def forward(self, pixels):
        return self.model(pixels).logits


def inputs():
    return (torch.randn(1, 3, 224, 224),)
