"""An SDPA mask that broadcasts over keys hits a GGML_ASSERT."""

import torch
import torch.nn.functional as F

TARGET = "ggml-compiler"


class Model(torch.nn.Module):
    def forward(self, q, k, v, m):
        return F.scaled_dot_product_attention(q, k, v, m)


def inputs():
    torch.manual_seed(0)
    return (
        torch.randn(1, 1, 2, 4),
        torch.randn(1, 1, 2, 4),
        torch.randn(1, 1, 2, 4),
        torch.randn(2, 1),
    )
