"""The register of built-in seeds, each of which is ordinary torch code."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from parityfuzz.strategies import values

F = TypeVar("F", bound=Callable[..., Any])
Shape = tuple[int, ...]


class Model(NamedTuple):
    function: Callable[..., Any]
    inputs: tuple[Shape | torch.Tensor, ...]  # a shape stands for normal values


MODELS: dict[str, Model] = {}


def idiom(*inputs: Shape | torch.Tensor) -> Callable[[F], F]:
    """A few ops as some pass expects them. Write it correctly: mutants supply the near misses."""

    def register(function: F) -> F:
        MODELS[function.__name__] = Model(function, inputs)
        return function

    return register


def normal(shape: Shape, scale: float = 1.0, mean: float = 0.0) -> torch.Tensor:
    """Only its range reaches a seed. NumPy makes it, so that no call is recorded."""
    noise = values.noise(sum(shape), math.prod(shape)).reshape(shape)
    return torch.from_numpy((noise * scale + mean).astype("float32"))


def weight(*shape: int) -> torch.Tensor:
    return normal(shape, math.prod(shape[1:]) ** -0.5)


def gain(*shape: int) -> torch.Tensor:
    """Positive, as a norm's scale and a variance are."""
    return normal(shape, 0.25, 1.5)
