"""An int8 conv net, quantized with torchao PT2E and XNNPACKQuantizer."""

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torchao.quantization.pt2e import allow_exported_model_train_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

TARGET = "xnnpack"


def inputs():
    return (torch.randn(1, 3, 8, 8),)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5)).eval()
        quantizer = XNNPACKQuantizer().set_global(
            get_symmetric_quantization_config(is_per_channel=True)
        )
        prepared = prepare_pt2e(torch.export.export(net, inputs()).module(), quantizer)
        prepared(*inputs())
        self.net = allow_exported_model_train_eval(convert_pt2e(prepared))

    def forward(self, x):
        return self.net(x)
