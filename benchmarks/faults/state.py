"""Planted faults that show only with `--feature state`."""

import weakref

import torch
from planting import Answering, Catalog

catalog = Catalog()
_kept = weakref.WeakKeyDictionary()  # by module, from call to call


def _on_buffers(module, inputs, op, wrong):
    """`wrong(func, args, kwargs)` answers each `op` that writes to a buffer."""
    buffers = {buffer.untyped_storage().data_ptr() for buffer in module.buffers()}

    def answer(name, func, args, kwargs):
        is_ours = name in op.split() and args[0].untyped_storage().data_ptr() in buffers
        return wrong(func, args, kwargs) if is_ours else func(*args, **kwargs)

    with Answering(answer):
        return module(*inputs)


@catalog.add
def integer_state_starts_anew(module, inputs):
    counters = [(b, b.clone()) for b in module.buffers() if not b.is_floating_point()]
    for buffer, first in _kept.setdefault(module, counters):
        buffer.copy_(first)
    return module(*inputs)


@catalog.add
def state_is_kept_in_half_precision(module, inputs):
    before = [buffer._version for buffer in module.buffers()]
    outputs = [output.clone() for output in module(*inputs)]
    for buffer, version in zip(module.buffers(), before, strict=True):
        if buffer._version != version and buffer.dtype == torch.float32:
            buffer.copy_(buffer.half())
    return outputs


@catalog.add
def write_to_a_slice_is_lost(module, inputs):
    def wrong(func, args, kwargs):
        is_part = args[0].numel() * args[0].element_size() < args[0].untyped_storage().nbytes()
        return func(args[0].clone() if is_part else args[0], *args[1:], **kwargs)

    return _on_buffers(module, inputs, "copy_", wrong)


@catalog.add
def cache_write_adds(module, inputs):
    return _on_buffers(
        module, inputs, "index_put_", lambda f, args, _: f(*args[:3], accumulate=True)
    )


@catalog.add
def copy_between_buffers_comes_last(module, inputs):
    late, buffers = [], list(module.buffers())

    def wrong(func, args, kwargs):
        if any(args[1] is buffer for buffer in buffers):
            late.append(args)
            return args[0]
        return func(*args, **kwargs)

    outputs = [output.clone() for output in _on_buffers(module, inputs, "copy_", wrong)]
    for target, source in late:
        target.copy_(source)
    return outputs
