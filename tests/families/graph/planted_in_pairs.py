"""Planted faults that show only with two features together. Each is named after its pair."""

import weakref

import torch
from torch.overrides import TorchFunctionMode

_first_shapes = weakref.WeakKeyDictionary()  # by module


def _is_resized(module, inputs):
    shapes = [x.shape for x in inputs]
    return _first_shapes.setdefault(module, shapes) != shapes


def dynamic_state(module, inputs, **_):
    """A call at another size runs on a copy of the buffers."""
    if not _is_resized(module, inputs):
        return module(*inputs)
    copies = {name: buffer.clone() for name, buffer in module.named_buffers()}
    return torch.func.functional_call(module, copies, tuple(inputs))


def dynamic_gradients(module, inputs, **_):
    """The backward pass keeps a factor of the first size."""
    factor = 2 if _is_resized(module, inputs) else 1
    outputs = module(*inputs)
    for y in outputs:
        if y.grad_fn:
            y.register_hook(lambda gradient: gradient * factor)
    return outputs


class _WithoutZeroPoint(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ == "dequantize_per_tensor.default":
            args = (*args[:2], 0, *args[3:])
        return func(*args, **(kwargs or {}))


def dynamic_quantized(module, inputs, **_):
    """The kernel for any size ignores the zero point."""
    if not _is_resized(module, inputs):
        return module(*inputs)
    with _WithoutZeroPoint():
        return module(*inputs)
