"""The real compilers, with an accident in torch.export that a graph's op sets off."""

import contextlib
from unittest import mock

import torch

from parityfuzz.targets.user_code import load_function

SLIPS = {
    "sinh": lambda: None + 1,
    "cosh": lambda: None < 1,
    "asinh": lambda: torch.ones(2) @ torch.ones(3),
}


def with_slips(factory):
    class Slipping(load_function(*factory.split(":"))):
        def run(self, case):
            slip = SLIPS.get(case.nodes[0].name)
            planted = mock.patch("torch.export._trace._export", lambda *_, **__: slip())
            with planted if slip else contextlib.nullcontext():
                return super().run(case)

    return Slipping()
