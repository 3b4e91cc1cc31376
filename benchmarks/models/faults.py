"""Back ends with one planted fault each: `--target torch:benchmarks/models/faults.py:NAME`."""

import torch
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten


class _TanhForExactGelu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is aten.gelu.default:
            return func(args[0], approximate="tanh")
        return func(*args, **(kwargs or {}))


class _FusionDropsRelu(TorchFunctionMode):
    fusable = None  # the last result, if a convolution or a norm made it

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (aten.relu.default, aten.relu_.default) and args[0] is self.fusable:
            return args[0]
        result = func(*args, **(kwargs or {}))
        self.fusable = result if func in (aten.conv2d.default, aten.batch_norm.default) else None
        return result


def tanh_for_exact_gelu(module, inputs):
    with _TanhForExactGelu():
        return module(*inputs)


def fusion_drops_relu(module, inputs):
    with _FusionDropsRelu():
        return module(*inputs)
