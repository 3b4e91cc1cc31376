"""The graphs of many models, with no weights, and with each call and each block stored once."""

import functools
import lzma
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from parityfuzz.cases.base import Record, replace
from parityfuzz.cases.graph import Node
from parityfuzz.ops.dtypes import EXACT
from parityfuzz.ops.renaming import renamed
from parityfuzz.strategies.graph.seeds.sketch import Blank

FILE = Path(__file__).with_name("index.msgpack.xz")
NEW_LEAF = 0


class Operand(Record, frozen=True, array_like=True):
    blank: Blank
    is_parameter: bool


class Call(Record, frozen=True, array_like=True):
    """An op with its attributes, on operands of certain shapes."""

    node: Node  # its operands are "0", "1" and so on
    operands: tuple[int, ...]  # in `Index.operands`
    facts: int  # in `Index.fact_sets`
    is_usable: bool  # a graph can hold it, and the model's outputs depend on it
    has_real_sizes: bool  # the full-size model has its odd sizes and sizes of 1 too


class SeedBlock(Record, frozen=True, array_like=True):
    """Consecutive calls of one model that can be varied."""

    name: str
    model: str
    start: int
    stop: int
    is_narrowed: bool  # it still runs with its widths cut to a quarter
    models: int  # how many have a block of these ops


class Index(Record, frozen=True):
    """A model's leaves and results are numbered as they first appear.

    A step of a block is a call, and then for each operand: `NEW_LEAF`, or how many values back
    the block made it, or minus its place in the use. A use is a block, and then the numbers of the
    values that it reads from earlier ones.
    """

    facts: tuple[str, ...]
    fact_sets: tuple[tuple[int, ...], ...]
    operands: tuple[Operand, ...]
    calls: tuple[Call, ...]
    blocks: tuple[tuple[tuple[int, ...], ...], ...]
    models: dict[str, tuple[tuple[int, ...], ...]]  # the uses of each
    seeds: tuple[SeedBlock, ...] = ()


class Cut(NamedTuple):
    nodes: tuple[Node, ...]
    leaves: dict[str, Operand]
    outputs: tuple[str, ...]
    handed_on: frozenset[str]  # those of them that are no outputs of the model


class Architecture:
    """One model of an index, call by call."""

    def __init__(self, index: Index, name: str) -> None:
        self.index, self.name = index, name
        self.calls: list[int] = []  # in `Index.calls`
        self.reads: list[list[int]] = []
        self._makers: list[int | None] = []  # of each value
        self._first_results: list[int] = []
        for use in index.models[name]:
            for call, *sources in index.blocks[use[0]]:
                count = len(self._makers)
                self.reads.append([self._value(source, use, count) for source in sources])
                self._first_results.append(len(self._makers))
                self._makers += [len(self.calls)] * len(index.calls[call].node.results)
                self.calls.append(call)

    def _value(self, source: int, use: tuple[int, ...], count: int) -> int:
        if source == NEW_LEAF:
            self._makers.append(None)
            return len(self._makers) - 1
        return count - source if source > 0 else use[-source]

    def call(self, position: int) -> Call:
        return self.index.calls[self.calls[position]]

    def producers(self, positions: Iterable[int]) -> set[int]:
        makers = (self._makers[value] for position in positions for value in self.reads[position])
        return {maker for maker in makers if maker is not None}

    def producers_of_exact_operands(self, position: int) -> set[int]:
        """Of those that are integers or booleans."""
        operands = (self.index.operands[number] for number in self.call(position).operands)
        pairs = zip(self.reads[position], operands, strict=True)
        makers = (self._makers[value] for value, one in pairs if one.blank.dtype in EXACT)
        return {maker for maker in makers if maker is not None}

    def readers(self, positions: Collection[int]) -> list[int]:
        made = {value for position in positions for value in self._results(position)}
        return [at for at, values in enumerate(self.reads) if not made.isdisjoint(values)]

    def _results(self, position: int) -> range:
        first = self._first_results[position]
        return range(first, first + len(self.call(position).node.results))

    def cut(self, positions: Collection[int]) -> Cut:
        """These calls. They return what others read, and the results of a call that none reads."""
        read = {value for position in positions for value in self.reads[position]}
        outside = (self.reads[at] for at in self.readers(positions) if at not in positions)
        handed_on = set[int]().union(*outside)
        nodes, leaves, outputs = list[Node](), dict[str, Operand](), list[int]()
        for position in sorted(positions):
            call, results = self.call(position), self._results(position)
            for value, operand in zip(self.reads[position], call.operands, strict=True):
                if self._makers[value] not in positions:
                    leaves.setdefault(f"v{value}", self.index.operands[operand])
            names = {str(slot): f"v{value}" for slot, value in enumerate(self.reads[position])}
            [node] = renamed((replace(call.node, results=()),), names)
            nodes.append(replace(node, results=tuple(f"v{value}" for value in results)))
            is_read = any(value in read or value in handed_on for value in results)
            outputs += (value for value in results if value in handed_on or not is_read)
        inner = frozenset(f"v{value}" for value in handed_on.intersection(outputs))
        return Cut(tuple(nodes), leaves, tuple(f"v{value}" for value in outputs), inner)


def encode(index: Index) -> bytes:
    return lzma.compress(msgspec.msgpack.encode(index))


@functools.cache
def shipped() -> Index:
    return msgspec.msgpack.decode(lzma.decompress(FILE.read_bytes()), type=Index)
