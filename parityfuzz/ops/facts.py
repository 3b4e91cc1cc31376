"""What is true of a graph, in words that two cases with one cause share.

A fact reads "topic: class". A topic is "op", "edge", "spelling", "grid", a property of the
operands ("dtype", "rank", "size", "shape", "layout", "values", "role", "operands") or, after a
dot, an attribute (".dim").
Entries store facts, so a released spelling stays.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from parityfuzz.cases.graph import Argument, Graph, Leaf, Node, Ref, Size, TorchConstant
from parityfuzz.ops import aten, grids
from parityfuzz.ops.table import computed_by, groups_of, record

SEVERAL_OPS = "graph: several ops"
FEATURE_FACT = "feature: "
AXIS_ARGUMENTS = frozenset({"dim", "dims", "dim0", "dim1", "dim2", "start_dim", "end_dim", "axis"})
# The values at which an attribute does nothing, for spellings that give it no default.
NEUTRAL: dict[str, Any] = {
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "groups": 1,
    "output_padding": 0,
    "transposed": False,
    "half_to_float": False,
}
_SPATIAL = re.compile(r"([123])d(_with_indices)?$")
_SIZES = (8, 16, 32, 64, 128, 256, 1024, 4096, 32768)
_NAME_BYTES = (16, 32, 63, 127, 255)


def node_facts(
    node: Node,
    values: Mapping[str, torch.Tensor],
    producers: Mapping[str, Node],
    leaves: Mapping[str, Leaf] | None = None,
) -> frozenset[str]:
    """The facts of one call. `values` needs only its operands; `leaves` adds their roles."""
    name = computed_by(node)
    facts = {*op_facts(node), *attribute_facts(node, values), *form_facts(node, values, leaves)}
    for operand in node.operands():
        facts.update(value_facts(values[operand]))
        if operand in producers:
            source = computed_by(producers[operand])
            facts.update((f"edge: {source}>{name}", f"edge: {source}>*", f"edge: *>{name}"))
    return frozenset(facts)


def op_facts(node: Node) -> Iterator[str]:
    name = computed_by(node)
    yield from (f"op: {scope}" for scope in (name, *groups_of(name)))
    if not node.branches:
        yield f"spelling: {node.name.strip('_')}"
        yield "op writes: in place" if node.name.endswith("_") else "op writes: a new value"


def form_facts(
    node: Node, values: Mapping[str, torch.Tensor], leaves: Mapping[str, Leaf] | None
) -> Iterator[str]:
    """Of a call's operands, without reading their elements."""
    ids = list(node.operands())
    yield from _tensor_facts([values[operand] for operand in ids])
    if ids and lacks_batch_axis(node, values[ids[0]].ndim):
        yield "shape: no batch axis"
    if len(set(ids)) < len(ids):
        yield "operands: one value twice"
    given = [leaves[operand] for operand in ids if leaves and operand in leaves]
    for leaf in given:
        yield from leaf_facts(leaf)
    if ids and len(given) == len(ids) and all(leaf.role != "input" for leaf in given):
        yield "role: only consts"


def graph_facts(graph: Graph) -> frozenset[str]:
    """The facts of all nodes and of the graph, pooled, as the triggers of format 1 have them."""
    leaves = {leaf.id: leaf for leaf in graph.leaves}
    producers: dict[str, Node] = {}
    facts = set(whole_graph_facts(graph))
    for leaf in graph.leaves:
        facts.update(leaf_facts(leaf))
    read = {operand for node in graph.nodes if not node.branches for operand in node.operands()}

    def step(node: Node, values: aten.Values) -> aten.Results:
        facts.update(node_facts(node, values, producers, leaves))
        producers.update(dict.fromkeys(node.results, node))
        return aten.run_node(node, values)

    for index in sorted(set(graph.rounds)):
        values = aten.leaf_tensors(graph, index)
        for name in leaves.keys() - read:
            facts.update(operand_facts([values[name]]))
        aten.run_nodes(graph.nodes, values, step)
    return frozenset(facts)


def topic(fact: str) -> str:
    return fact.partition(": ")[0]


def lacks_batch_axis(node: Node, rank: int) -> bool:
    """For ops such as conv2d and max_pool1d, given the rank of their input."""
    spatial = _SPATIAL.search(node.name)
    return spatial is not None and rank == int(spatial[1]) + 1


def whole_graph_facts(graph: Graph) -> Iterator[str]:
    yield from (FEATURE_FACT + feature for feature in graph.features)
    if any(leaf.overlap for leaf in graph.leaves):
        yield "leaves: two overlap"
    if any(leaf.is_number for leaf in graph.leaves):
        yield "leaves: a Python number"
    if len(graph.nodes) > 1:
        yield SEVERAL_OPS
    yield from (f"ops: over {count}" for count in _SIZES if len(graph.nodes) > count)
    yield from (f"op: {node.op}" for node in graph.nodes if node.branches)
    if len(graph.rounds) > 1:
        yield "rounds: several"
    if len(graph.outputs) > 1:
        yield "outputs: several"
    if len(set(graph.outputs)) < len(graph.outputs):
        yield "outputs: one value twice"
    used = {*graph.outputs, *(operand for node in graph.nodes for operand in node.needs())}
    for leaf in graph.leaves:
        if leaf.id in graph.outputs:
            yield "outputs: an input" if leaf.role == "input" else "outputs: a const"
        if leaf.id not in used:
            yield "leaves: unused"
    if not graph.inputs:
        yield "leaves: no input"


def leaf_facts(leaf: Leaf) -> Iterator[str]:
    yield f"role: {leaf.role}"
    yield from _name_facts(leaf.name)
    if leaf.role != "input":
        yield "role: const"
    # torch calls it contiguous where only axes of one element moved, but exporters see the order.
    if list(leaf.layout.order) != sorted(leaf.layout.order):
        yield "layout: not contiguous"


def _name_facts(name: str) -> Iterator[str]:
    if name:
        yield "name: drawn"
    size = len(name.encode(errors="replace"))
    yield from (f"name: over {limit} bytes" for limit in _NAME_BYTES if size > limit)
    if not name.isascii():
        yield "name: not ASCII"
    elif name and not name.isidentifier():
        yield "name: not an identifier"


def operand_facts(operands: Sequence[torch.Tensor]) -> Iterator[str]:
    yield from _tensor_facts(operands)
    for operand in operands:
        yield from value_facts(operand)


def _tensor_facts(operands: Sequence[torch.Tensor]) -> Iterator[str]:
    if not operands:
        return
    rank = max(operand.ndim for operand in operands)
    yield from (f"rank: at least {least}" for least in range(1, rank + 1))
    yield from (f"rank: at most {most}" for most in range(rank, 7))
    yield from (f"operands: at least {count}" for count in (2, 3, 5, 9) if len(operands) >= count)
    if len({operand.dtype for operand in operands}) > 1:
        yield "dtype: mixed"
    if len({operand.shape for operand in operands}) > 1:
        yield "shape: operands differ"
    if len({operand.ndim for operand in operands}) > 1:
        yield "shape: ranks differ"
    for operand in operands:
        yield from _dtype_facts("dtype", operand.dtype)
        yield from _shape_facts(operand)


def _dtype_facts(about: str, dtype: torch.dtype) -> Iterator[str]:
    yield f"{about}: {str(dtype).removeprefix('torch.')}"
    if dtype != torch.float32:
        yield f"{about}: not float32"
    if dtype.is_floating_point:
        yield f"{about}: floating"
        if dtype.itemsize == 2:
            yield f"{about}: 16-bit float"
    elif not dtype.is_complex:
        yield f"{about}: not floating"
        if dtype != torch.bool:
            yield f"{about}: integer"
            yield f"{about}: {'narrow' if dtype.itemsize < 4 else 'wide'} integer"


def _shape_facts(tensor: torch.Tensor) -> Iterator[str]:
    shape = tensor.shape
    if not shape:
        yield "rank: a scalar operand"
    if 0 in shape:
        yield "size: empty"
    longest = max(shape, default=1)
    yield from (f"size: an axis over {size}" for size in _SIZES if longest > size)
    if not tensor.is_contiguous():
        yield "layout: not contiguous"
    if tensor.storage_offset():
        yield "layout: offset"


def value_facts(tensor: torch.Tensor) -> Iterator[str]:
    if not tensor.numel() or tensor.dtype == torch.bool or tensor.is_complex():
        return
    few = tensor.numel() <= 64
    numbers = tensor.reshape(-1).tolist() if few else [x.item() for x in tensor.aminmax()]
    if not math.isfinite(sum(numbers)):
        yield "values: not finite"
        yield "values: NaN" if any(x != x for x in numbers) else "values: infinity"
        numbers = [x for x in numbers if math.isfinite(x)] or [0]
    low, high = min(numbers), max(numbers)
    if low < 0:
        yield "values: negative"
    if tensor.is_floating_point() and (0 in numbers if few else not tensor.all()):
        yield "values: zero"
    first = numbers if few else tensor.flatten()[:64].tolist()
    if len(set(first)) < len(first):
        yield "values: ties"
    if 0 < high - low < max(high, -low) / 100:
        yield "values: close together"
    if max(high, -low) > 16:
        yield "values: past 16"
    if max(high, -low) > 2**24:
        yield "values: past 2^24"


def attribute_facts(node: Node, values: Mapping[str, torch.Tensor]) -> Iterator[str]:
    if node.branches:
        return
    name = computed_by(node)
    defaults, names = aten.defaults(node.op), aten.parameter_names(node.op)
    if grids.has_grid(node):
        names = tuple(one for one in names if one not in grids.ARGUMENTS)
        yield from grids.facts(node, values)
    first = next(node.operands(), None)
    rank = values[first].ndim if first else 0
    for attribute in (*names[1 if first else 0 :], *record(name).implied):
        value = node.args.get(attribute)
        if attribute == "transposed" and "transpose" in node.name:
            value = True
        if attribute in AXIS_ARGUMENTS:
            axes = defaults.get(attribute) if value is None else value
            yield from (f".{attribute}: {word}" for word in _axis_classes(axes, rank))
        elif is_default(attribute, value, defaults, name):
            yield f".{attribute}: default"
        else:
            yield f".{attribute}: given"
            yield from (f".{attribute}: {word}" for word in _classes(value))
        if attribute.endswith("_mode") and isinstance(value, int):
            yield f".{attribute}: mode {value}"
        if isinstance(value, TorchConstant) and attribute == "dtype":
            yield from _dtype_facts(".dtype", aten.torch_constant(value.name))
    low, high = node.args.get("min"), node.args.get("max")
    if isinstance(low, (int, float)) and isinstance(high, (int, float)) and high < low:
        yield ".max: below min"
    groups, weight = node.args.get("groups"), node.args.get("weight")
    if isinstance(groups, int) and groups > 1 and isinstance(weight, Ref):
        filters, depth = values[weight.id].shape[:2]
        yield ".groups: depthwise" if depth == 1 else ".groups: several channels each"
        yield ".groups: one filter each" if filters == groups else ".groups: several filters each"


def is_default(attribute: str, value: Argument, defaults: Mapping[str, Any], name: str) -> bool:
    """Is `value` the same as leaving the attribute out, in some spelling of computation `name`?"""
    if value is None or value == ():
        return True
    usual = defaults.get(attribute, False if isinstance(value, bool) else None)  # a required flag
    if name == "convolution":
        usual = NEUTRAL.get(attribute, usual)
    if isinstance(usual, list):
        usual = usual[0] if usual else None
    return all(item == usual for item in (value if isinstance(value, tuple) else (value,)))


def _classes(value: Argument) -> Iterator[str]:
    if isinstance(value, Ref):
        yield "tensor"
    elif isinstance(value, Size):
        yield "symbolic"
    elif isinstance(value, TorchConstant):
        yield value.name
    elif isinstance(value, (bool, str)):
        yield str(value).lower()
    elif isinstance(value, tuple):
        numbers = [item for item in value if isinstance(item, (int, float))]
        if any(isinstance(item, Size) for item in value):
            yield "symbolic"
        if any(number < 0 for number in numbers):
            yield "negative"
        if len(value) > 1:
            yield "several items"
        if len(value) > 2:
            yield "over two items"
        if len(set(numbers)) > 1:
            yield "unequal"
    elif value is not None:
        yield "scalar"
        yield "int" if isinstance(value, int) else "float"
        if not math.isfinite(value):
            yield "not finite"
        elif value in (0, 1):
            yield str(int(value))
        elif abs(value) < 1e-4:
            yield "tiny"
        elif abs(value) > 2**24:
            yield "past 2^24"
        elif value != int(value):
            yield "fraction"
        if value < 0:
            yield "negative"


def _axis_classes(value: Any, rank: int) -> Iterator[str]:
    listed = value if isinstance(value, (tuple, list)) else (value,)
    axes = [axis % max(rank, 1) for axis in listed if isinstance(axis, int)]
    yield "given" if axes else "default"
    if any(isinstance(axis, int) and axis < 0 for axis in listed):
        yield "negative"
    if axes:
        yield "several axes" if len(axes) > 1 else "one axis"
        yield "first axis" if 0 in axes else "not the first axis"
        yield "last axis" if rank - 1 in axes else "not the last axis"
        if min(axes) < rank - 2:
            yield "before the last two axes"
