"""A model's graph in eager torch or in float64, holding no value longer than it is needed."""

from collections.abc import Iterator, Sequence

import torch
from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Node, TorchConstant
from parityfuzz.ops import aten, grids

_NARROW = tuple(TorchConstant(name) for name in ("float16", "bfloat16", "float32"))


def widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


def _wide_step(node: Node, values: aten.Values) -> aten.Results:
    if grids.quantizes(node):  # torch has no float64 kernel for it
        read = {name: values[name] for name in node.operands()}
        values = {name: x.float() if x.is_floating_point() else x for name, x in read.items()}
    if node.args.get("dtype") in _NARROW and node.name != "view":
        node = replace(node, args=node.args | {"dtype": TorchConstant("float64")})
    return tuple(map(widened, aten.run_node(node, values)))


def steps(graph: Graph, kept: Sequence[str] = (), *, wide: bool) -> Iterator[aten.Values]:
    """The live values after each node, and once more at the end. They include those `kept`."""
    leaves, values, keep = {leaf.id: leaf for leaf in graph.leaves}, aten.Values(), set(kept)
    last_use = {name: node for node in graph.nodes for name in (*node.results, *node.operands())}

    def load(names: Sequence[str]) -> None:
        for leaf in (leaves[name] for name in names if name in leaves and name not in values):
            tensor = leaf.value.torch()
            values[leaf.id] = aten.laid_out(widened(tensor) if wide else tensor, leaf.layout)

    for node in graph.nodes:
        load(list(node.operands()))
        aten.run_nodes([node], values, _wide_step if wide else aten.run_node)
        yield values
        for name in [name for name in values if last_use.get(name, node) is node]:
            if name not in keep:
                del values[name]
    load(kept)
    yield values


def values_of(graph: Graph, wanted: Sequence[str], *, wide: bool = False) -> list[torch.Tensor]:
    *_, values = steps(graph, wanted, wide=wide)
    return [values[name] for name in wanted]


def exact_values(
    graph: Graph, wanted: Sequence[str], eager: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """In float64. Eager torch's stand in where an op has no meaning there, or changes a shape."""
    try:
        exact = values_of(graph, wanted, wide=True)
    except aten.REJECTIONS:
        exact = list(eager)
    pairs = zip(exact, eager, strict=True)
    return [widened(wide if wide.shape == own.shape else own) for wide, own in pairs]


def first_overflow(graph: Graph) -> tuple[int, float] | None:
    """The first node that float16 cannot hold though float64 can, and the size that it reaches."""
    arguments = (node.args.get("dtype") for node in graph.nodes)
    has_half = TorchConstant("float16") in arguments
    if not has_half and all(leaf.value.dtype != "float16" for leaf in graph.leaves):
        return None
    runs = zip(graph.nodes, steps(graph, wide=False), steps(graph, wide=True), strict=False)
    try:
        for position, (node, eager, exact) in enumerate(runs):
            for own, wide in ((eager[name], exact[name]) for name in node.results):
                if own.dtype == torch.float16 and (lost := own.isinf() & wide.isfinite()).any():
                    return position, float(wide[lost].abs().max())
    except aten.REJECTIONS:
        return None  # it has no meaning in float64
    return None
