"""From exported graphs to an index of them."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, TypeVar

import msgspec
import numpy as np
import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Node, Ref
from parityfuzz.checks.model import opaque
from parityfuzz.ops import aten
from parityfuzz.ops.facts import node_facts
from parityfuzz.ops.renaming import renamed
from parityfuzz.strategies.graph.architectures.index import NEW_LEAF, Call, Index, Operand
from parityfuzz.strategies.graph.seeds.sketch import MAX_NODES, Blank

T = TypeVar("T")
# Whether a tensor of this shape, in the module with this path, has sizes that a user would meet.
Vouch = Callable[[str, tuple[int, ...]], bool]

_MOST_NUMBERS, _SAMPLED, _BESIDE_A_MASK = 256, 1 << 16, 6
_MASK = 1e30  # past this, a number only fills a mask


class _Table(Generic[T]):
    def __init__(self) -> None:
        self.rows: list[T] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, row: T, key: object = None) -> int:
        """Rows with one key count as one, and the first stands for all."""
        key = msgspec.msgpack.encode(row if key is None else key)
        if key not in self._numbers:
            self._numbers[key] = len(self.rows)
            self.rows.append(row)
        return self._numbers[key]


class Indexer:
    def __init__(self) -> None:
        self._facts, self._fact_sets = _Table[str](), _Table[tuple[int, ...]]()
        self._operands, self._calls = _Table[Operand](), _Table[Call]()
        self._blocks = _Table[tuple[tuple[int, ...], ...]]()
        self._models: dict[str, tuple[tuple[int, ...], ...]] = {}

    def index(self) -> Index:
        tables = self._facts, self._fact_sets, self._operands, self._calls, self._blocks
        facts, fact_sets, operands, calls, blocks = (tuple(table.rows) for table in tables)
        return Index(facts, fact_sets, operands, calls, blocks, dict(self._models))  # type: ignore[arg-type]

    def add(self, name: str, graph: Graph, vouch: Vouch = lambda path, shape: True) -> None:
        calls, numbers, uses = list(self._calls_of(graph, vouch)), dict[str, int](), []
        for block in blocks_of(graph.nodes):
            start, steps, earlier = len(numbers), [], list[int]()
            for position in block:
                node, count, sources = graph.nodes[position], len(numbers), []
                for operand in dict.fromkeys(node.operands()):
                    if operand not in numbers:
                        numbers[operand] = len(numbers)
                        sources.append(NEW_LEAF)
                    elif numbers[operand] >= start:
                        sources.append(count - numbers[operand])
                    else:
                        earlier.append(numbers[operand])
                        sources.append(-len(earlier))
                numbers.update(zip(node.results, itertools.count(len(numbers)), strict=False))
                steps.append((calls[position], *sources))
            uses.append((self._blocks.number(tuple(steps)), *earlier))
        self._models[name] = tuple(uses)

    @aten.without_onednn()
    def _calls_of(self, graph: Graph, vouch: Vouch) -> list[int]:
        leaves = {leaf.id: replace(leaf, name="") for leaf in graph.leaves}
        values, varying, calls = aten.leaf_tensors(graph), aten.varying_values(graph), []
        live = {node.results for node in aten.live_nodes(graph.nodes, graph.outputs)}
        for node in graph.nodes:
            ids = list(dict.fromkeys(node.operands()))
            is_plain = not node.branches and node.name not in opaque.BY_NAME
            facts = sorted(node_facts(node, values, {}, leaves)) if is_plain else []
            operands, keys = [], []
            for name in ids:
                blank, is_exact = _blank(values[name], is_const=name not in varying)
                is_parameter = name in leaves and leaves[name].role == "parameter"
                operands.append(Operand(blank, is_parameter))
                exact = replace(blank, low=0, high=0, numbers=blank.numbers * is_exact)
                keys.append((exact, is_parameter))
            aten.run_nodes([node], values)
            shapes = (tuple(values[name].shape) for name in (*ids, *node.results))
            has_real_sizes = all(vouch(node.origin, shape) for shape in shapes)
            fact_set = self._fact_sets.number(tuple(map(self._facts.number, facts)))
            is_usable = is_plain and node.results in live
            call = Call(_bare(node, ids, is_plain), (), fact_set, is_usable, has_real_sizes)
            known = len(self._calls.rows)
            calls.append(self._calls.number(call, key=(call, keys)))
            if calls[-1] == known:
                numbers = tuple(map(self._operands.number, operands))
                self._calls.rows[known] = replace(call, operands=numbers)
        return calls


def _bare(node: Node, ids: Sequence[str], is_plain: bool) -> Node:
    slots, results = {name: str(slot) for slot, name in enumerate(ids)}, ("",) * len(node.results)
    if not is_plain:
        return Node("", {"operands": tuple(map(Ref, slots.values()))}, results)
    return replace(renamed((node,), slots)[0], results=results, origin="")


def _blank(tensor: torch.Tensor, *, is_const: bool) -> tuple[Blank, bool]:
    """And whether it holds the very values, as of indices, a mask or a scalar."""
    sample = tensor.detach().flatten()[:_SAMPLED]
    flat = (sample.real if sample.is_complex() else sample).double().numpy()
    is_float, is_ordinary = tensor.is_floating_point() or tensor.is_complex(), abs(flat) < _MASK
    ordinary = flat[is_ordinary] if is_ordinary.any() else np.zeros(1)
    low, high = float(ordinary.min()), float(ordinary.max())
    is_exact = flat.size <= _MOST_NUMBERS and (
        not is_float or (is_const and flat.size == 1) or len(np.unique(flat)) < min(3, flat.size)
    )
    numbers = flat.tolist() if is_exact else []
    if is_float:
        low, high = _rough(low), _rough(high)
    if not is_exact and not is_ordinary.all():
        numbers = [*map(_rough, np.resize(ordinary, _BESIDE_A_MASK)), flat[~is_ordinary][0].item()]
    blank = Blank(tuple(tensor.shape), dtype_name(tensor.dtype), is_const, low, high, (*numbers,))
    return blank, is_exact


def _rough(number: float) -> float:
    return float(f"{number:.2g}")


def blocks_of(nodes: Sequence[Node]) -> Iterator[range]:
    """The calls of one module, or of a few small ones in a row, with at most `MAX_NODES` in all."""
    paths = [node.origin.split(".") for node in nodes]

    def split(span: range, depth: int) -> Iterator[range]:
        if len(span) <= MAX_NODES:
            yield span
            return
        if all(len(paths[position]) <= depth for position in span):
            yield from (span[at : at + MAX_NODES] for at in range(0, len(span), MAX_NODES))
            return
        joined = span[:0]
        for key, group in itertools.groupby(span, lambda position: paths[position][: depth + 1]):
            positions = list(group)
            part = range(positions[0], positions[-1] + 1)
            if len(joined) + len(part) > MAX_NODES or key[-1].isdigit():  # a layer stands alone
                yield from split(joined, depth + 1)
                joined = part
            else:
                joined = range(part.start - len(joined), part.stop)
        yield from split(joined, depth + 1)

    return filter(None, split(range(len(nodes)), 0))
