"""dequantize_per_channel reads int32 zero points as int64 and aborts; the rows should be [2, 2.5]
and [0.75, 1].
"""

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed

TARGET = "executorch"
QD = torch.ops.quantized_decomposed


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scales", torch.tensor([0.5, 0.25]))
        self.register_buffer("zeros", torch.tensor([1, 4], dtype=torch.int32))

    def forward(self, q):
        return QD.dequantize_per_channel(q, self.scales, self.zeros, 0, -128, 127, torch.int8)


def inputs() -> tuple:
    return (torch.tensor([[5, 6], [7, 8]], dtype=torch.int8),)
