"""A custom op with an eager CPU kernel, so a reference exists. Inductor should get it right."""

import torch

TARGET = "inductor"


@torch.library.custom_op("mylib::scale", mutates_args=())
def scale(x: torch.Tensor, k: float) -> torch.Tensor:
    return x * k


@scale.register_fake
def _(x, k):
    return torch.empty_like(x)


class Model(torch.nn.Module):
    def forward(self, x):
        return (scale(x, 2.0) + 1e-9).log()


def inputs():
    return (torch.tensor([0.0, 1e-9, 1.0]),)
