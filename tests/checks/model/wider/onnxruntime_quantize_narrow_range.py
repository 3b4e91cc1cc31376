"""quantize_per_tensor ignores quant_min and quant_max: with a 4-bit range 6.0 stays 6.0, and
should saturate at 3.5.
"""

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed

TARGET = "onnxruntime"
QD = torch.ops.quantized_decomposed


class Model(torch.nn.Module):
    def forward(self, x):
        grid = (0.5, 0, -8, 7, torch.int8)
        return QD.dequantize_per_tensor(QD.quantize_per_tensor(x, *grid), *grid)


def inputs() -> tuple:
    return (torch.tensor([6.0, 1.0, -9.0]),)
