"""Planted faults that show only with `--feature aliasing`."""

import weakref

from planting import Answering, Catalog

catalog = Catalog()
_kept = weakref.WeakKeyDictionary()  # by module, from call to call


def _overlap(first, second) -> bool:
    return (
        first is not second
        and first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
    )


def _on_copies(module, inputs):
    copies = [x.clone() for x in inputs]
    outputs = module(*copies)
    for given, copy in zip(inputs, copies, strict=True):
        if copy._version:
            given.copy_(copy)
    return outputs


def _any_overlap(inputs) -> bool:
    return any(_overlap(first, second) for first in inputs for second in inputs)


@catalog.add
def overlap_is_checked_only_at_first(module, inputs):
    saw_overlap = _kept.setdefault(module, _any_overlap(inputs))
    return (
        _on_copies(module, inputs) if _any_overlap(inputs) and not saw_overlap else module(*inputs)
    )


@catalog.add
def overlap_is_told_by_address(module, inputs):
    is_missed = any(_overlap(a, b) and a.data_ptr() != b.data_ptr() for a in inputs for b in inputs)
    return _on_copies(module, inputs) if is_missed else module(*inputs)


def _dropping(module, inputs, is_idle):
    def answer(name, func, args, kwargs):
        return args[0] if is_idle(name, args, kwargs) else func(*args, **kwargs)

    with Answering(answer):
        return module(*inputs)


@catalog.add
def times_one_returns_its_operand(module, inputs):
    return _dropping(
        module,
        inputs,
        lambda name, args, _: name == "mul" and type(args[1]) is int and args[1] == 1,
    )


@catalog.add
def idle_pad_returns_its_operand(module, inputs):
    return _dropping(
        module, inputs, lambda name, args, _: name == "constant_pad_nd" and not any(args[1])
    )


@catalog.add
def strided_output_is_copied(module, inputs):
    return [output.contiguous() for output in module(*inputs)]
