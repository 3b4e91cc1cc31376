"""A small model, and back ends that go wrong on it."""

import torch
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.act = torch.nn.Linear(4, 4), torch.nn.GELU()

    def forward(self, x):
        return x + self.act(self.dense(x))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(Layer() for _ in range(6)))
        self.head = torch.nn.Linear(4, 4)

    def forward(self, x):
        hidden = self.layers(x)
        return self.head(hidden).relu().cumsum(0) + hidden.flip(0)


def inputs():
    return (torch.randn(3, 4),)


class Intercepted(TorchFunctionMode):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def __torch_function__(self, func, types, args=(), kwargs=None):
        return self.answer(func, args, func(*args, **(kwargs or {})))


def two_faults(module, inputs):
    """tanh for exact GELU, and a linear-ReLU fusion that only a hidden intermediate allows."""
    linears, fused = [], []

    def answer(func, args, result):
        linears.extend([result] * (func is aten.linear.default))
        if func is aten.relu.default and any(args[0] is linear for linear in linears):
            fused.append(args[0])
            return result if shown else args[0].clone()
        return aten.gelu(args[0], approximate="tanh") if func is aten.gelu.default else result

    shown = False
    with Intercepted(answer):
        outputs = module(*inputs)
        shown = any(output is hidden for output in outputs for hidden in fused)
        return module(*inputs) if shown else outputs


def refusing(module, inputs):
    def answer(func, args, result):
        if func in (aten.cumsum.default, aten.flip.default):
            raise NotImplementedError(f"no kernel for {func}")
        return result

    with Intercepted(answer):
        return module(*inputs)
