"""In-place ops: which values share memory, and what a write does to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from parityfuzz.lowering.algebra.movement import concat, take
from parityfuzz.lowering.algebra.tensor import Tensor
from parityfuzz.lowering.source import COND, Block, bind, run_in_torch, schema


class Place(NamedTuple):
    storage: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def addresses(self) -> NDArray[Any]:
        result = np.array(self.offset)
        for size, stride in zip(self.shape, self.strides, strict=True):
            result = result[..., None] + np.arange(size) * stride
        return result.reshape(-1)


def mutates(block: Block) -> bool:
    return any(
        any(map(mutates, op.branches)) if op.name == COND else schema(op.name).writes
        for op in block.ops
    )


class Aliases:
    """Whether a reshape copies depends on strides, so torch runs the block once and shows it."""

    def __init__(self, block: Block, examples: Sequence[torch.Tensor]) -> None:
        self.examples = _run(block, _copies(examples))
        self._places = {name: _place(tensor) for name, tensor in self.examples.items()}
        self._sharing: defaultdict[int, list[str]] = defaultdict(list)
        for name, place in self._places.items():
            self._sharing[place.storage].append(name)
        self._last_use = {name: i for i, op in enumerate(block.ops) for name in op.operands()}
        self._last_use.update(dict.fromkeys((*block.parameters, *block.outputs), len(block.ops)))

    def write(self, values: dict[str, Tensor], target: str, new: Tensor, position: int) -> None:
        """Update each value that overlaps `target` and is read after the op at `position`."""
        written = self._places[target]
        for name in self._sharing[written.storage] if new.size else ():
            if name in values and self._last_use.get(name, -1) > position:
                values[name] = _overlaid(values[name], self._places[name], new, written)


def _overlaid(old: Tensor, place: Place, new: Tensor, written: Place) -> Tensor:
    if place == written:
        return new
    own, targets = place.addresses(), written.addresses()
    source = np.full(max(own.max(initial=0), targets.max()) + 1, -1)
    source[targets] = np.arange(new.size)
    picks = source[own]
    if (picks < 0).all():
        return old
    both = concat([new.reshape(new.size), old.reshape(old.size)], 0)
    picks = np.where(picks < 0, new.size + np.arange(old.size), picks)
    return take(both, 0, picks).reshape(*old.shape)


def _place(tensor: torch.Tensor) -> Place:
    storage = tensor.untyped_storage()._cdata
    return Place(storage, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())


def _copies(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """With the same strides, and the same sharing among them."""
    storages: dict[int, Any] = {}
    copies = []
    for tensor in tensors:
        place = _place(tensor)
        if place.storage not in storages:
            storages[place.storage] = tensor.untyped_storage().clone()
        empty = torch.empty(0, dtype=tensor.dtype)
        copies.append(empty.set_(storages[place.storage], *place[1:]))
    return copies


def _run(block: Block, arguments: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
    values = dict(zip(block.parameters, arguments, strict=True))
    for op in block.ops:
        if op.name == COND:
            args = bind(op.args, values)
            branch = op.branches[0 if args["pred"] else 1]
            inner = _run(branch, args["operands"])
            results = tuple(inner[name] for name in branch.outputs)
        else:
            results = run_in_torch(op, values)
        values.update(zip(op.results, results, strict=True))
    return values
