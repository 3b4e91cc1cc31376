"""Back ends with one planted fault each: `--target torch:benchmarks/models/faults.py:NAME`."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_FUSABLE = (aten.convolution.default, aten.native_batch_norm.default)
_VOCABULARY = 50_257


class _TanhForExactGelu(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is aten.gelu.default:
            return func(args[0], approximate="tanh")
        return func(*args, **(kwargs or {}))


class _FusionDropsRelu(TorchDispatchMode):
    fusable = None  # the last result, if a convolution or a norm made it

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in (aten.relu.default, aten.relu_.default) and args[0] is self.fusable:
            return args[0] if func is aten.relu_.default else args[0].clone()
        result = func(*args, **(kwargs or {}))
        first = result[0] if isinstance(result, tuple) else result
        self.fusable = first if func in _FUSABLE else None
        return result


def tanh_for_exact_gelu(module, inputs):
    with _TanhForExactGelu():
        return module(*inputs)


def fusion_drops_relu(module, inputs):
    with _FusionDropsRelu():
        return module(*inputs)


def rolls_logits(module, inputs):
    """Only GPT-2's logits, so no small case can show it."""
    outputs = module(*inputs)
    return [y.roll(1, -1) if y.shape[-1:] == (_VOCABULARY,) else y for y in outputs]


def rolls_first_output(module, inputs):
    """Of every module, so every piece fails."""
    first, *rest = module(*inputs)
    return [first.roll(1, -1) if first.ndim else first, *rest]
