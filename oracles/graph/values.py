"""The reference's tensors, and calls on them.

A value is known in three ways: as eager torch computes it; as rows in float64, of which the first
is the reference and the others are replicas with noise; and by its doubt, the elements that honest
back ends need not agree on. Rows and doubt belong to the storage, so views and writes share them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from parityfuzz.cases.graph import Node, Ref
from parityfuzz.ops import aten
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.table import computed_by, is_pointwise, record

SAFETY = 2.0  # how much further than any replica an honest result may stray


def is_real(tensor: Tensor) -> bool:
    """Is it rounded? Integers and booleans are not."""
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.dtype.is_complex else torch.float64)


def differ(first: Tensor, second: Tensor) -> Tensor:
    """Where they are unequal, with NaN equal to NaN."""
    unequal = first != second
    return unequal & ~(first.isnan() & second.isnan()) if is_real(first) else unequal


def either(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The union of two masks, where None is the empty mask."""
    return first if second is None else second if first is None else first | second


class Storage:
    """Flat, and laid out as the eager storage is."""

    __slots__ = ("computed", "doubt", "rows", "settled")

    def __init__(self, computed: bool) -> None:
        self.rows: Tensor | None = None  # None: every honest back end has eager's values
        self.doubt: Tensor | None = None
        self.computed = computed  # by arithmetic, which need not keep the sign of a zero
        self.settled = False  # exact in any order, although fusing it with a consumer may round


class Value:
    __slots__ = ("eager", "storage")

    def __init__(self, eager: Tensor, storage: Storage) -> None:
        self.eager, self.storage = eager, storage

    @property
    def is_noisy(self) -> bool:
        return self.storage.rows is not None and not self.storage.settled

    def rows(self) -> Tensor:
        """In float64, with one more axis in front. A value without noise has one row."""
        flat = self.storage.rows
        return widened(self.eager).unsqueeze(0) if flat is None else self._view(flat)

    def doubt(self) -> Tensor | None:
        flat = self.storage.doubt
        return None if flat is None else self._view(flat)[0]

    def reach(self) -> Tensor:
        """How far from the first row an honest back end may be."""
        rows = self.rows()
        spread = torch.maximum((rows - rows[0]).abs().amax(0), (self.eager - rows[0]).abs())
        return spread.nan_to_num_(0.0, 0.0).mul_(SAFETY)

    def write(self, rows: Tensor | None, doubt: Tensor | None) -> None:
        """Record what is known of the elements that `eager` now holds."""
        storage, eager = self.storage, self.eager
        size = eager.untyped_storage().nbytes() // eager.element_size()
        if rows is not None and size == eager.numel() and eager.is_contiguous():
            storage.rows = rows.reshape(len(rows), size).contiguous()
        elif rows is not None or storage.rows is not None:
            rows = widened(eager).unsqueeze(0) if rows is None else rows
            if storage.rows is None:
                whole = widened(eager.as_strided((size,), (1,), 0))
                storage.rows = whole.repeat(len(rows), 1)
            self._view(storage.rows).copy_(rows)
        if doubt is not None and storage.doubt is None:
            storage.doubt = torch.zeros(1, size, dtype=torch.bool)
        if storage.doubt is not None:
            self._view(storage.doubt).copy_(torch.tensor(False) if doubt is None else doubt)

    def _view(self, flat: Tensor) -> Tensor:
        eager = self.eager
        offset = flat.storage_offset() + eager.storage_offset()
        return flat.as_strided((len(flat), *eager.shape), (flat.shape[1], *eager.stride()), offset)


class Call:
    """A node with its operands. It can be run on stand-ins for them, and never writes to them."""

    def __init__(self, node: Node, values: Mapping[str, Value]) -> None:
        self.node, self.name = node, computed_by(node)
        self.op = record(self.name)
        self.pointwise = is_pointwise(node.op, self.name)
        self.writes = aten.writes_in_place(node.op)
        self.operands: list[Value] = []
        self.arg_names: list[str] = []  # the argument that each operand is, or is in
        self._constants: dict[str, Any] = {}
        self._slots: list[tuple[str, Any]] = []
        for arg_name, argument in node.args.items():
            atoms = argument if isinstance(argument, tuple) else (argument,)
            ids = [atom.id for atom in atoms if isinstance(atom, Ref)]
            if ids:
                self._slots.append((arg_name, argument))
                self.operands.extend(values[name] for name in ids)
                self.arg_names.extend([arg_name] * len(ids))
            else:
                self._constants[arg_name] = aten.from_argument(argument, {})

    def operand(self, arg_name: str) -> Value | None:
        return self.operands[self.arg_names.index(arg_name)] if arg_name in self.arg_names else None

    def attribute(self, arg_name: str) -> Any:
        return self._constants.get(arg_name, aten.defaults(self.node.op).get(arg_name))

    def scalars(self) -> Iterator[float]:
        return (value for value in self._constants.values() if isinstance(value, float))

    def arguments(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        arguments, given = dict(self._constants), iter(tensors)
        for arg_name, argument in self._slots:
            if isinstance(argument, Ref):
                arguments[arg_name] = next(given)
            else:
                arguments[arg_name] = [next(given) if isinstance(a, Ref) else a for a in argument]
        return arguments

    def eager_arguments(self) -> dict[str, Any]:
        return self.arguments([operand.eager for operand in self.operands])

    def run(self, tensors: Sequence[Tensor], changes: Mapping[str, Any]) -> aten.Results:
        arguments = self.arguments(tensors)
        arguments.update(changes)
        if self.writes:
            arguments["self"] = arguments["self"].clone()
        return aten.call(self.node.op, arguments)

    def run_rows(self, stacks: Sequence[Tensor], changes: Mapping[str, Any]) -> list[Tensor]:
        """Run on each row of `stacks`. A stack of one row serves every row."""
        count = max(map(len, stacks), default=1)
        if count > 1 and self.pointwise and self.op.rounding is not Rounding.COPY:
            rank = max(stack.ndim for stack in stacks)
            aligned = [s.reshape(len(s), *[1] * (rank - s.ndim), *s.shape[1:]) for s in stacks]
            return list(self.run([s.expand(count, *s.shape[1:]) for s in aligned], changes))
        columns = [stack.unbind() * (count // len(stack)) for stack in stacks]
        runs = [self.run([column[row] for column in columns], changes) for row in range(count)]
        return [torch.stack(results) for results in zip(*runs, strict=True)]

    def wide_changes(self) -> dict[str, Any]:
        """The arguments that make the call compute in float64 what it computes in its own dtype."""
        changes: dict[str, Any] = {}
        dtype = self._constants.get("dtype")
        if dtype is not None and dtype.is_floating_point:
            changes["dtype"] = torch.float64
        if self._constants.get("half_to_float"):
            changes["half_to_float"] = False
        if self.name in ("rms_norm", "nan_to_num") and is_real(first := self.operands[0].eager):
            limits = torch.finfo(first.dtype)
            working = torch.finfo(torch.promote_types(first.dtype, torch.float32))
            implied = {"eps": working.eps, "posinf": limits.max, "neginf": limits.min}
            for arg_name in implied.keys() & aten.parameter_names(self.node.op):
                if self._constants.get(arg_name) is None:
                    changes[arg_name] = implied[arg_name]
        return changes
