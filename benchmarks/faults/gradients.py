"""Planted faults that show only with `--feature gradients`."""

from planting import Answering, Catalog

catalog = Catalog()


def _with_backward_of(module, inputs, op, stand_in):
    """Each `op` has its right value, and the gradient of `stand_in(func, args, kwargs)`."""

    def answer(name, func, args, kwargs):
        result = func(*args, **kwargs)
        if name not in op.split() or not result.requires_grad:
            return result
        other = stand_in(func, args, kwargs)
        return result.detach() + (other - other.detach()).nan_to_num()

    with Answering(answer):
        return module(*inputs)


@catalog.add
def gelu_backward_ignores_approximate(module, inputs):
    return _with_backward_of(module, inputs, "gelu", lambda f, args, _: f(*args))


@catalog.add
def add_backward_ignores_alpha(module, inputs):
    return _with_backward_of(module, inputs, "add sub", lambda f, args, _: f(*args))


@catalog.add
def pool_backward_counts_padding(module, inputs):
    def counting(func, args, kwargs):
        return func(*args, **kwargs | {"count_include_pad": True})

    return _with_backward_of(module, inputs, "avg_pool1d avg_pool2d", counting)


@catalog.add
def convolution_has_no_bias_gradient(module, inputs):
    def without(func, args, kwargs):
        bias = kwargs.get("bias")
        return func(*args, **kwargs | {"bias": bias if bias is None else bias.detach()})

    return _with_backward_of(module, inputs, "conv1d conv2d", without)


@catalog.add
def variance_backward_has_no_correction(module, inputs):
    def biased(func, args, kwargs):
        return (
            func(*args, **kwargs | {"correction": 0})
            if "correction" in kwargs
            else func(*args, **kwargs)
        )

    return _with_backward_of(module, inputs, "var std", biased)
