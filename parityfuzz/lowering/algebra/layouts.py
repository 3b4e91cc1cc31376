"""Elementwise work on a permuted tensor, done before the permutation and not after it.

A permutation is ggml's slowest way to copy. Once it has moved past the elementwise ops, it often
meets its inverse, as between two convolutions. Nothing then reads it, and it is dropped.
"""

from collections.abc import Callable
from typing import Any

from parityfuzz.lowering.algebra.movement import permute
from parityfuzz.lowering.algebra.tensor import Tensor, broadcast_shape


def in_stored_order(elementwise: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """`elementwise(*arguments)`. The tensors among them broadcast against each other."""
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    shape = broadcast_shape((), *(x.shape for x in tensors))
    order = next((x.unpermuted[1] for x in tensors if x.unpermuted and x.shape == shape), None)
    if order is None:
        return elementwise(*arguments)
    inverse = [order.index(dim) for dim in range(len(order))]

    def stored(x: Any) -> Any:
        if not isinstance(x, Tensor) or not x.rank:  # a 0-d tensor promotes in a way of its own
            return x
        return permute(x.reshape(*[1] * (len(shape) - x.rank), *x.shape), inverse)

    return permute(elementwise(*map(stored, arguments)), order)
