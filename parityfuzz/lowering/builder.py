"""The calls made so far, and the program that they become."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextvars import ContextVar

import numpy as np

from parityfuzz.lowering.blocks import shape_of, type_of
from parityfuzz.lowering.errors import UnsupportedOpError
from parityfuzz.lowering.program import (
    TABLE,
    WEIGHT,
    Call,
    Floats,
    Guard,
    Port,
    Program,
    Shape,
    Stored,
    WeightInfo,
    ggml_sizes,
)
from parityfuzz.lowering.weights import gguf_name

# These return a view, whose memory ggml's allocator reuses even if the view is an output.
_VIEWS = frozenset({"ggml_clamp", "ggml_set_rows"})


class Builder:
    def __init__(self, weights_dtype: str = "float32") -> None:
        self.weights_dtype = weights_dtype
        self.origin = "input"
        self.calls: list[Call] = []
        self.sizes: list[Shape] = []
        self._constants: dict[int, tuple[str, Stored]] = {}
        self._weights: defaultdict[str, list[int]] = defaultdict(list)
        self._scalars: dict[bytes, int] = {}
        self._guards: defaultdict[int, list[Guard]] = defaultdict(list)

    def add(
        self,
        function: str,
        ne: Shape,
        tensors: tuple[int | None, ...],
        scalars: tuple[int | float | str, ...] = (),
    ) -> int:
        self.calls.append(Call(function, tensors, scalars, self.origin))
        self.sizes.append(ne)
        return len(self.sizes) - 1

    def add_table(self, values: Floats) -> int:
        """A constant that derives from no weight, and goes into the program itself."""
        key = values.tobytes() if values.size == 1 else b""
        if key in self._scalars:
            return self._scalars[key]
        index = self.add(TABLE, (values.size, 1, 1, 1), ())
        self._constants[index] = "", values
        if key:
            self._scalars[key] = index
        return index

    def add_weight(self, values: Stored, name: str) -> int:
        """Each use may rearrange a weight anew, and equal results are stored once."""
        for index in self._weights[name]:
            known = self._constants[index][1]
            if (known.shape, known.dtype, known.tobytes()) == (
                values.shape,
                values.dtype,
                values.tobytes(),
            ):
                return index
        index = self.add(WEIGHT, ggml_sizes(shape_of(values)), ())
        self._constants[index] = name, values
        self._weights[name].append(index)
        return index

    def add_guard(self, protected: int, count: int, reason: str) -> None:
        """The guard is kept only if an output depends on `protected`."""
        self._guards[protected].append(Guard(count, self.origin, reason))

    def readable(self, index: int) -> int:
        """A call whose memory still holds these values when a run ends."""
        if self.calls[index].function in _VIEWS:
            return self.add("ggml_cont", self.sizes[index], (index,))
        return index

    def finish(
        self, inputs: list[Port], outputs: list[Port], writes: list[tuple[int, int]]
    ) -> Program:
        """Drop the calls that no output needs, and number the rest."""
        live = self._needed_by([*(p.call for p in outputs), *(call for _, call in writes)])
        guards = [guard for i, found in self._guards.items() if i in live for guard in found]
        live.update(port.call for port in inputs)
        new = {old: index for index, old in enumerate(sorted(live))}
        calls: list[Call] = []
        tables: list[Floats] = []
        infos: list[WeightInfo] = []
        weights: dict[str, Stored] = {}
        for old in new:
            function, tensors, scalars, origin = self.calls[old]
            if function == TABLE:
                scalars = (len(tables),)
                tables.append(np.asarray(self._constants[old][1], np.float32).reshape(-1))
            elif function == WEIGHT:
                name, values = self._constants[old]
                scalars, name, ne = (len(infos),), gguf_name(name, weights), self.sizes[old]
                weights[name] = values.reshape(ne[::-1]) if values.ndim > 4 else values
                infos.append(
                    WeightInfo(name, ne, zlib.crc32(values.view(np.uint8).data), type_of(values))
                )
            operands = tuple([None if t is None else new[t] for t in tensors])
            calls.append(Call(function, operands, scalars, origin))
        return Program(
            tuple(calls),
            tuple(Port(new[call], shape, dtype) for call, shape, dtype in inputs),
            tuple(Port(new[call], shape, dtype) for call, shape, dtype in outputs),
            tuple((index, new[call]) for index, call in writes),
            tuple(Guard(new[call], op, reason) for call, op, reason in sorted(guards)),
            tuple(tables),
            tuple(infos),
            weights,
        )

    def _needed_by(self, roots: Iterable[int]) -> set[int]:
        live: set[int] = set()
        pending: list[int | None] = list(roots)
        while pending:
            index = pending.pop()
            if index is not None and index not in live:
                live.add(index)
                pending += self.calls[index].tensors
                if index in self._guards:
                    pending += [guard.call for guard in self._guards[index]]
        return live


# The builder at work, so that rules can be plain arithmetic on tensors.
current: ContextVar[Builder] = ContextVar("builder")


def unsupported(reason: str) -> UnsupportedOpError:
    """The refusal of the op that is being lowered."""
    return UnsupportedOpError(current.get().origin, reason)
