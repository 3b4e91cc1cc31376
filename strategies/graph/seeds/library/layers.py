"""Layers with random weights, for the seeds to share."""

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.register import gain, weight


def linear(x: Tensor, features: int, bias: bool = True) -> Tensor:
    return functional.linear(x, weight(features, x.shape[-1]), weight(features) if bias else None)


def conv(
    x: Tensor, channels: int, size: int = 3, stride: int = 1, groups: int = 1, bias: bool = False
) -> Tensor:
    kernel = weight(channels, x.shape[1] // groups, size, size)
    return torch.conv2d(x, kernel, weight(channels) if bias else None, stride, size // 2, 1, groups)


def batch_norm(x: Tensor) -> Tensor:
    size = x.shape[1]
    return functional.batch_norm(x, weight(size), gain(size), gain(size), weight(size))


def layer_norm(x: Tensor) -> Tensor:
    size = x.shape[-1]
    return functional.layer_norm(x, [size], gain(size), weight(size))


def rms_norm(x: Tensor) -> Tensor:
    return gain(x.shape[-1]) * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


def tanh_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1.0 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x.pow(3.0))))


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.view(*x.shape[:2], heads, x.shape[2] // heads).permute(0, 2, 1, 3)


def join_heads(x: Tensor) -> Tensor:
    return x.permute(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])
