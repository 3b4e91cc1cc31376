"""Planted faults that show only with `--feature dynamic`."""

import weakref

import torch
from planting import Answering, Catalog

catalog = Catalog()
_kept = weakref.WeakKeyDictionary()  # by module, from call to call


def _with_first(module, inputs, op, wrong):
    """`wrong(func, args, kwargs, first_args, first_kwargs)` answers `op` in later calls."""
    is_first, firsts = module not in _kept, _kept.setdefault(module, [])
    earlier = iter(firsts)

    def answer(name, func, args, kwargs):
        if name in op.split() and is_first:
            firsts.append((args, kwargs))
        elif name in op.split():
            return wrong(func, args, kwargs, *next(earlier))
        return func(*args, **kwargs)

    with Answering(answer):
        return module(*inputs)


@catalog.add
def mean_divides_by_the_first_size(module, inputs, **_):
    def wrong(func, args, kwargs, first_args, first_kwargs):
        result, first = func(*args, **kwargs), func(*first_args, **first_kwargs)
        return result * (args[0].numel() / result.numel() / (first_args[0].numel() / first.numel()))

    return _with_first(module, inputs, "mean", wrong)


@catalog.add
def slice_keeps_its_first_bounds(module, inputs, **_):
    return _with_first(module, inputs, "slice", lambda f, a, k, _, first: f(*a, **first))


@catalog.add
def scalar_from_a_size_is_folded(module, inputs, **_):
    def wrong(func, args, kwargs, first_args, _):
        other = args[1] if isinstance(args[1], torch.Tensor) else first_args[1]
        return func(args[0], other, **kwargs)

    return _with_first(module, inputs, "mul div", wrong)


@catalog.add
def softmax_has_no_second_vector(module, inputs, **_):
    """Its loop was chosen for a row of fewer than 16."""

    def wrong(func, args, kwargs, first_args, _):
        result = func(*args, **kwargs)
        if args[0].ndim and first_args[0].shape[args[1]] < 16 < args[0].shape[args[1]]:
            result.narrow(args[1], 16, 1).zero_()
        return result

    return _with_first(module, inputs, "softmax log_softmax", wrong)


@catalog.add
def arange_rounds_its_count_down(module, inputs, **_):
    def wrong(func, args, kwargs, first_args, _):
        result, step = func(*args, **kwargs), kwargs.get("step", 1)
        return (
            result[:-1]
            if args != first_args and step > 1 and (args[1] - args[0]) % step
            else result
        )

    return _with_first(module, inputs, "arange", wrong)
