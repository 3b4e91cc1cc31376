"""Graphs whose inputs change their sizes between calls.

Recipes know nothing of this. Each symbolic axis has a length in the first round that other axes
seldom have, and wherever a recipe uses that length, it gets the symbol. A node that torch then
rejects in some round is dropped.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Size
from parityfuzz.cases.plan import DYNAMIC, Odds
from parityfuzz.ops import aten, sizes
from parityfuzz.ops.sizes import Lengths
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.tape import Signature, UnfitError
from parityfuzz.strategies.graph.value import Need, Value
from parityfuzz.strategies.shapes import Shape
from parityfuzz.strategies.values import Numbers

# By the first length: those of the low end, and of the high end. Vectors hold 8 or 16 floats.
_LENGTHS = {
    7: ((4, 3, 5, 6, 2, 4, 1), (8, 9, 12, 16, 17, 33)),
    11: ((6, 8, 4, 10), (15, 16, 18, 32, 65)),
}
_SHAPE_ARGUMENTS = ("size", "shape", "sizes")
_MOST_GROWTH = 64  # of a result, from the first round to any other


class DynamicBuilder(Builder):
    odds = Odds(
        flavours=dict.fromkeys(("writes", "cond", "empty", "boundary", "long", "high_rank"), 0.0),
        usual_ops=6,
    )

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.round_count = 4
        firsts = list(_LENGTHS)[: 1 + draw.chance(0.3)]
        self._symbols = {first: self._draw_lengths(first) for first in firsts}
        self._numbers_given: set[str] = set()
        self._made: dict[str, Value] = {}  # also those that were put aside

    def _draw_lengths(self, first: int) -> Lengths:
        low, high = map(self.draw.choice, _LENGTHS[first])
        return (first, *self.draw.shuffled((high, low, self.draw.integer(low, high))))

    def _subject_shape(self, shape: Shape, need: Need) -> Shape:
        """As in a model, a window's channels stay fixed."""
        axes = [
            a for a in range(len(shape)) if a != len(shape) - need.spatial - 1 or not need.spatial
        ]
        sides = list(shape)
        for first, axis in zip(self._symbols, self.draw.shuffled(axes), strict=False):
            sides[axis] = first
        return tuple(sides) if math.prod(sides) <= need.max_elements else shape

    def _numbers(
        self, shape: Shape, fill: Callable[[int], Numbers], seed: int, index: int
    ) -> Numbers:
        own = tuple(self._symbols[n][index] if n in self._symbols else n for n in shape)
        count = -(-math.prod(own) // max(math.prod(shape), 1))
        parts = [fill(seed + 7 * part).ravel() for part in range(max(count, 1))]
        return np.concatenate(parts)[: math.prod(own)].reshape(own)

    def number(self, dtype: str, fill: Callable[[int], Numbers], formula: str = "n") -> Size:
        """A new input that is passed as a Python number."""
        value = self.filled((), dtype, fill, const=0)
        self._numbers_given.add(value.id)
        return Size(value.id, None, formula)

    def _add(
        self, signature: Signature, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> list[Value]:
        given = dict(zip(signature.parameters, positional, strict=False)) | named
        operands = [value for value in _atoms(given) if isinstance(value, Value)]
        for name in given.keys() & aten.size_parameters(signature.op):
            given[name] = self._symbolic(name, given[name], operands)
        count = len(positional)
        positional = tuple(given.pop(name) for name in signature.parameters[:count])
        results = super()._add(signature, positional, given)
        self._read += [self._value(size.of) for size in self.nodes[-1].sizes()]
        return results

    def _symbolic(self, name: str, argument: Any, operands: list[Value]) -> Any:
        """With symbols for the numbers that are lengths of symbolic axes."""
        axes = [(v, a) for v in (*operands, *self._leaf_values) for a in v.symbolic_axes]

        def symbol(number: Any) -> Any:
            if type(number) is not int or number < 2:
                return number
            for value, axis in axes:
                if number == value.shape[axis] and (
                    number in self._symbols or name in _SHAPE_ARGUMENTS
                ):
                    return Size(value.id, axis)
            factors = [
                (v, a) for v, a in axes if v.shape[a] in self._symbols and not number % v.shape[a]
            ]
            if not factors or number > 1 << 20:
                return number
            value, axis = factors[0]
            if name in _SHAPE_ARGUMENTS and not number % math.prod(_LENGTHS):
                return -1
            return Size(value.id, axis, f"n * {number // value.shape[axis]}")

        is_list = isinstance(argument, (list, tuple))
        return [symbol(number) for number in argument] if is_list else symbol(argument)

    def _add_bound(self, signature: Signature, arguments: dict[str, Any]) -> list[Value]:
        if signature.writes:  # it cannot be taken back when a later round rejects it
            target = arguments["self"]
            copy = Value(target.id, [tensor.clone() for tensor in target.rounds], target.dtype)
            self._run(signature, arguments | {"self": copy}, [])
        results = super()._add_bound(signature, arguments)
        self._made.update((value.id, value) for value in results)
        return results

    def _value(self, name: str) -> Value:
        return self._made.get(name) or next(x for x in self._leaf_values if x.id == name)

    def _run(
        self, signature: Signature, arguments: dict[str, Any], holders: list[str]
    ) -> list[Any]:
        def concrete(argument: Any, index: int) -> Any:
            if isinstance(argument, (list, tuple)):
                return [concrete(atom, index) for atom in argument]
            if isinstance(argument, Size):
                return sizes.value_of(argument, self._value(argument.of).rounds[index])
            return argument.rounds[index] if isinstance(argument, Value) else argument

        rounds = []
        try:
            for index in range(self.round_count):
                result = signature.function(**{k: concrete(a, index) for k, a in arguments.items()})
                rounds.append((result,) if isinstance(result, torch.Tensor) else result)
        except aten.REJECTIONS as error:
            raise UnfitError from error
        if not all(_is_alike(rounds[0], later) for later in rounds):
            raise UnfitError
        return rounds

    def _finished(self) -> Graph:
        graph = super()._finished()
        leaves = tuple(replace(x, is_number=x.id in self._numbers_given) for x in graph.leaves)
        graph = replace(graph, leaves=leaves)
        if not (sizes.symbolic_axes(graph) or self._numbers_given) or not graph.outputs:
            raise UnfitError
        return graph


def _atoms(arguments: dict[str, Any]) -> Iterator[Any]:
    for argument in arguments.values():
        yield from argument if isinstance(argument, (list, tuple)) else (argument,)


def _is_alike(first: aten.Results, later: aten.Results) -> bool:
    """One program can only hold results of a fixed number and rank."""
    return len(first) == len(later) and all(
        a.ndim == b.ndim and 0 < b.numel() <= _MOST_GROWTH * a.numel()
        for a, b in zip(first, later, strict=True)
    )


BUILDERS[DYNAMIC] = DynamicBuilder
