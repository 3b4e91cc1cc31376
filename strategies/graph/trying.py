"""Asks torch whether it takes a call that no recipe vouches for."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import torch

from parityfuzz.ops import aten

T = TypeVar("T")


def tried(work: Callable[[], T]) -> T | None:
    """None where torch rejects the work, or warns of it."""
    result: T | None = None

    def run(zero: float) -> float:
        nonlocal result
        try:
            result = work()
        except aten.REJECTIONS:  # caught here, or torch prints the warnings that came before
            result = None
        return zero

    was_on = torch.is_warn_always_enabled()
    torch.set_warn_always(True)  # or a draw would depend on the draws before it
    try:
        # An op that is called by its ATen name warns straight to stderr, unless one of torch's
        # Python functions is running around it.
        with warnings.catch_warnings(action="error"):
            torch.zeros(()).apply_(run)
    except Warning:
        return None
    finally:
        torch.set_warn_always(was_on)
    return result
