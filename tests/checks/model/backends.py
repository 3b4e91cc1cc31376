"""A small model, and back ends that go wrong on it."""

import os
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
CHOICE_VARIABLE = "PLANTED_BACK_END"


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


def planted(module, inputs, **keywords):
    """The back end that a file names, so that many tests can share one process."""
    return globals()[Path(os.environ[CHOICE_VARIABLE]).read_text()](module, inputs, **keywords)


class Intercepted(TorchDispatchMode):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return self.answer(func, args, func(*args, **(kwargs or {})))


def is_users_own(module):
    return hasattr(module, "model")


def honest(module, inputs, dynamic_shapes=None):
    return module(*inputs)


def garbage(module, inputs):
    return [torch.full_like(y, 12345 if y.dtype.itemsize > 1 else 99) for y in module(*inputs)]


def garbage_for_the_users_module(module, inputs):
    return garbage(module, inputs) if is_users_own(module) else module(*inputs)


def computes_in_float32(module, inputs):
    return [y.half() for y in module(*(x.float() for x in inputs))]


def slightly_wrong_sin(module, inputs):
    with Intercepted(lambda func, args, result: result + 3e-4 * (func is aten.sin.default)):
        return module(*inputs)


def tanh_gelu(module, inputs):
    def answer(func, args, result):
        return aten.gelu(args[0], approximate="tanh") if func is aten.gelu.default else result

    with Intercepted(answer):
        return module(*inputs)


def two_faults_and_more_for_the_users_module(module, inputs):
    return [y + is_users_own(module) for y in two_faults(module, inputs)]


def two_faults(module, inputs):
    """tanh for exact GELU, and a linear-ReLU fusion that only a hidden intermediate allows."""
    linears, fused = [], []

    def answer(func, args, result):
        linears.extend([result] * (func in (aten.addmm.default, aten.mm.default)))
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


def wrong_custom_op(module, inputs):
    with Intercepted(lambda func, args, result: result + (func.namespace != "aten")):
        return module(*inputs)


def forgets_state(module, inputs):
    before = [(buffer, buffer.clone()) for buffer in module.buffers()]
    outputs = module(*inputs)
    for buffer, value in before:
        buffer.copy_(value)
    return outputs


def loses_the_writes_of_loops(module, inputs):
    with mock.patch("torch.while_loop", lambda test, body, carried: carried):
        return module(*inputs)


def doubles_gradients(module, inputs):
    return [2 * y - y.detach() for y in module(*inputs)]


def spoils_its_input(module, inputs):
    outputs = module(*inputs)
    inputs[0].zero_()
    return outputs


def fixes_dynamic_sizes(module, inputs, dynamic_shapes=None):
    if dynamic_shapes:
        torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
        module.rows = getattr(module, "rows", len(inputs[0]))
        return module(inputs[0][: module.rows])
    return module(*inputs)


def rolls_long_rows(module, inputs):
    return [y.roll(1, -1) if y.shape[-1:] == (2000,) else y for y in module(*inputs)]


def negates_linear(module, inputs):
    with Intercepted(lambda func, args, result: -result if func is aten.addmm.default else result):
        return module(*inputs)


def packs_large_weights(module, inputs):
    def answer(func, args, result):
        is_large = func is aten.addmm.default and args[2].numel() >= 65536
        return func(*args[:2], args[2].bfloat16().float()) if is_large else result

    with Intercepted(answer):
        return module(*inputs)


def trips_on_one_value(module, inputs):
    def answer(func, args, result):
        return result + 1 if func is aten.sin.default and (args[0] == 123456e-6).any() else result

    with Intercepted(answer):
        return module(*inputs)


def drops_the_mask(module, inputs, dynamic_shapes=None):
    return module(inputs[0], torch.ones_like(inputs[1]))


def lacks_the_last_ids(module, inputs, dynamic_shapes=None):
    return module(inputs[0].clamp(max=47), inputs[1])


def fails_past_20_tokens(module, inputs, dynamic_shapes=None):
    assert inputs[0].shape[1] <= 20, "too long"
    return module(*inputs)


def saturates(module, inputs):
    return module(inputs[0].clamp(-20, 20))


def flushes_small_values(module, inputs):
    return module(inputs[0].masked_fill(inputs[0].abs().max() < 0.1, 0))


def forgets_long_caches(module, inputs):
    logits, keys = module(*inputs)
    return logits.roll(int(keys.shape[1] > 6), -1), keys


def adds_to_the_last_output(module, inputs):
    *others, last = module(*inputs)
    return *others, last + 1


def keeps_the_first_numbers(module, inputs):
    module.form = vars(module).setdefault("first_form", module.form)
    return module(*inputs)


def copies_its_inputs(module, inputs):
    return module(*(x.clone() for x in inputs))


def exports(module, inputs):
    return torch.export.export(module, inputs).module()(*inputs)


def sums_exactly(module, inputs):
    def answer(func, args, result):
        return args[0].double().sum().float() if func is aten.sum.default else result

    with Intercepted(answer):
        return module(*inputs)


_loaded = []


def negates_when_loaded_again(module, inputs):
    _loaded.append(module)
    return [y if module is _loaded[0] else -y for y in module(*inputs)]
