"""A view as a part of the tensor that owns its storage, so that a write becomes `.at[].set`."""

from dataclasses import dataclass

import numpy as np
import torch

from parityfuzz.cases.array import Array
from parityfuzz.emit.jax.call import array_source


@dataclass(frozen=True)
class Part:
    """`base[subscript].transpose(order).reshape(shape)`. With `is_flat`, `base` is flattened."""

    base: str
    subscript: str  # empty for all of it
    selected: tuple[int, ...]  # the shape that the subscript gives
    order: tuple[int, ...]
    shape: tuple[int, ...]
    is_flat: bool = False

    @property
    def is_subscript(self) -> bool:
        """Whether the subscript alone gives the view."""
        is_plain = self._permuted == self.shape and not self._is_permuted
        return bool(self.subscript) and is_plain and not self.is_flat

    def read(self) -> str:
        source = self.base + ".ravel()" * self.is_flat + self.subscript
        source += f".transpose{self.order}" * self._is_permuted
        return source + f".reshape({self.shape})" * (self._permuted != self.shape)

    def updated(self, method: str, value: str) -> str:
        """`base`, after `.at[].method(value)` on this part."""
        value += f".reshape({self._permuted})" * (self._permuted != self.shape)
        value += f".transpose{tuple(np.argsort(self.order).tolist())}" * self._is_permuted
        if self.is_flat:
            flat = f"{self.base}.ravel().at{self.subscript}.{method}({value})"
            return f"{flat}.reshape({self.base}.shape)"
        return f"{self.base}.at{self.subscript}.{method}({value})" if self.subscript else value

    @property
    def _permuted(self) -> tuple[int, ...]:
        return tuple(self.selected[axis] for axis in self.order)

    @property
    def _is_permuted(self) -> bool:
        return list(self.order) != sorted(self.order)


def part_of(name: str, base: torch.Tensor, view: torch.Tensor) -> Part:
    """`view` has elements, and each of them is one of `base`."""
    whole, shape = np.arange(base.numel()).reshape(base.shape), tuple(view.shape)
    addresses = _addresses(base)
    position = np.zeros(addresses.max() + 1, np.int32)
    position[addresses] = whole
    places = position[_addresses(view)]
    if np.array_equal(places.ravel(), whole.ravel()):
        return Part(name, "", whole.shape, tuple(range(whole.ndim)), shape)
    key, order = _guessed_subscript(whole.shape, places)
    if np.array_equal(whole[key].transpose(order).ravel(), places.ravel()):
        return Part(name, _spelled(key, whole.shape), whole[key].shape, order, shape)
    indices = array_source(Array.of(torch.as_tensor(places)))  # such as a diagonal
    return Part(name, f"[{indices}]", shape, tuple(range(len(shape))), shape, is_flat=True)


def _addresses(tensor: torch.Tensor) -> np.ndarray:
    steps = np.tensordot(np.array(tensor.stride(), int), np.indices(tensor.shape), 1)
    return np.asarray(int(tensor.storage_offset()) + steps)


def _guessed_subscript(
    shape: tuple[int, ...], places: np.ndarray
) -> tuple[tuple[int | slice, ...], tuple[int, ...]]:
    """From the first step along each axis of `places`, which are flat positions in `shape`."""
    starts = np.array(np.unravel_index(places.flat[0], shape))
    keeps_axes = places.ndim == len(shape)
    key: list[int | slice] = [slice(i, i + 1, 1) if keeps_axes else i for i in starts.tolist()]
    moved = []
    for dim in np.flatnonzero(np.array(places.shape) > 1):
        steps = np.unravel_index(places.take(1, dim).flat[0], shape) - starts
        axis = int(steps.argmax())
        start, step = int(starts[axis]), max(int(steps[axis]), 1)
        key[axis] = slice(start, start + step * (places.shape[dim] - 1) + 1, step)
        moved.append(axis)
    kept = [axis for axis, index in enumerate(key) if isinstance(index, slice)]
    in_turn = iter(dict.fromkeys(moved))
    return tuple(key), tuple(kept.index(next(in_turn) if a in moved else a) for a in kept)


def _spelled(key: tuple[int | slice, ...], shape: tuple[int, ...]) -> str:
    indices = [
        slice_source(index, side) if isinstance(index, slice) else str(index)
        for index, side in zip(key, shape, strict=True)
    ]
    while indices[-1:] == [":"]:
        indices.pop()
    return f"[{', '.join(indices)}]" * bool(indices)


def slice_source(bounds: slice, side: int) -> str:
    start, stop, step = bounds.indices(side)
    return f"{start or ''}:{stop if stop < side else ''}" + f":{step}" * (step > 1)
