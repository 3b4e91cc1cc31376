"""A seed's form: the calls of a graph, with a description in place of each tensor.

It is small enough to travel in every plan, and each mutant gets values of its own.
"""

import functools
import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import Record, replace
from parityfuzz.cases.graph import Graph, Node
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import DTYPES, FLOATS
from parityfuzz.strategies import values
from parityfuzz.strategies.graph import ops  # noqa: F401  (registers the recipes)
from parityfuzz.strategies.graph.recipe import RECIPES

MAX_NODES = 40
_SEED_FLAVOURS = ("", "exact", "high_rank")
_MOST_NUMBERS = 256
_MASK = 1e4  # stands for the least float, with which models fill their masks


class Blank(Record, frozen=True, array_like=True):
    """A leaf. Where a pass may look at its very values, as at a scalar or a mask, they are kept."""

    shape: tuple[int, ...]
    dtype: str
    is_const: bool
    low: float
    high: float
    numbers: tuple[float, ...] = ()  # repeated to fill it

    def filled(self, seed: int) -> values.Numbers:
        size = math.prod(self.shape)
        if self.numbers:
            drawn = np.resize(self.numbers, size)
        else:
            wave = np.sin(values.noise(seed, size))
            drawn = (self.low + self.high) / 2 + (self.high - self.low) / 2 * wave
        with np.errstate(over="ignore"):  # a mutant may have a narrower dtype than its seed
            return values.as_dtype(drawn if self.dtype in FLOATS else np.rint(drawn), self.dtype)


class Sketch(Record, frozen=True, array_like=True):
    blanks: dict[str, Blank]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]


class Trace(NamedTuple):
    """A graph that has run."""

    nodes: Sequence[Node]
    tensors: Mapping[str, torch.Tensor]
    consts: Collection[str]  # the values that no input affects
    outputs: Sequence[str]


def encode(sketch: Sketch) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(sketch))


@functools.lru_cache(256)
def decode(seed: bytes) -> Sketch | None:
    """None for one that is damaged, or of another release."""
    try:
        return msgspec.msgpack.decode(zlib.decompress(seed), type=Sketch)
    except (zlib.error, msgspec.DecodeError):
        return None


def suits_a_seed(node: Node) -> bool:
    """Whether the generator knows the op, and draws it in graphs without writes or features."""
    recipe = RECIPES.get(node.name)
    return recipe is not None and recipe.flavour in _SEED_FLAVOURS and not node.branches


def seed_call(node: Node) -> Node | None:
    """A model's call as a seed holds it, if one can. A seed has no writes: `relu_` is `relu`."""
    name, _, overload = node.op.partition(".")
    name = name if name.startswith("__") else name.removesuffix("_")
    args = {key: value for key, value in node.args.items() if key != "device"}
    call = replace(node, op=f"{name}.{overload}", args=args)
    return call if suits_a_seed(call) else None


def is_usable(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 0 and dtype_name(tensor.dtype) in DTYPES


def sketch_of_graph(graph: Graph) -> Sketch | None:
    if len(graph.nodes) > MAX_NODES or not all(map(suits_a_seed, graph.nodes)):
        return None
    tensors = aten.leaf_tensors(graph)
    if not all(map(is_usable, tensors.values())):
        return None
    return cut(Trace(graph.nodes, tensors, {leaf.id for leaf in graph.consts}, graph.outputs))


def cut(trace: Trace, positions: Collection[int] | None = None) -> Sketch:
    """These nodes, or all. What fed them becomes a leaf, and what they fed on becomes an output."""
    kept, wanted = [], set(trace.outputs)
    for position, node in enumerate(trace.nodes):
        if positions is None or position in positions:
            kept.append(replace(node, origin=""))
        else:
            wanted.update(node.operands())
    made = [name for node in kept for name in node.results]
    read = dict.fromkeys(name for node in kept for name in node.operands() if name not in made)
    blanks = {name: _blank(trace.tensors[name], name in trace.consts) for name in read}
    outputs = tuple(name for name in made if name in wanted) or kept[-1].results[:1]
    return tamed(Sketch(blanks, tuple(kept), outputs))


def tamed(sketch: Sketch) -> Sketch:
    """With masks that any op can take."""
    blanks = {
        name: replace(b, low=_tamed(b.low), high=_tamed(b.high), numbers=(*map(_tamed, b.numbers),))
        for name, b in sketch.blanks.items()
    }
    nodes = (replace(x, args={k: _tamed(v) for k, v in x.args.items()}) for x in sketch.nodes)
    return Sketch(blanks, tuple(nodes), sketch.outputs)


def _tamed(number: Any) -> Any:
    is_huge = isinstance(number, float) and 1e30 < abs(number) < math.inf
    return math.copysign(_MASK, number) if is_huge else number


def _blank(tensor: torch.Tensor, is_const: bool) -> Blank:
    flat = tensor.detach().flatten()[: 1 << 16].double().numpy()
    finite = flat[np.isfinite(flat)]
    low, high = (_tamed(float(f(finite))) if finite.size else 0.0 for f in (np.min, np.max))
    dtype, numbers = dtype_name(tensor.dtype), tuple[float, ...]()
    if flat.size <= _MOST_NUMBERS:
        is_telling = flat.size == 1 or len(np.unique(flat)) <= min(2, flat.size - 1)
        if dtype not in FLOATS or (is_const and is_telling):
            numbers = tuple(flat.tolist())
    if low == high and dtype in FLOATS and not is_const:
        low, high = sorted((low / 2, low * 1.5)) if low else (-1.0, 1.0)
    return Blank(tuple(tensor.shape), dtype, is_const, low, high, numbers)
