"""Edits that put a call among others: its fault may lie in a layout, a type or an identity."""

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Graph, Leaf, Node, Ref
from parityfuzz.ops.renaming import fresh_ids, renamed
from parityfuzz.ops.table import record
from parityfuzz.strategies.graph.edges.subject import Subject

_MOST_CHANNELS = 32


def _shown(s: Subject, node: Node) -> str | None:
    """Its first result, if no back end is free to choose it."""
    is_open = record(node.name).open_signs and node.results[0] not in s.graph.outputs
    return None if is_open else node.results[0]


def shown_inside(s: Subject) -> Graph | None:
    """A rewrite must not swallow an output."""
    name = _shown(s, s.node())
    is_new = name and name not in s.graph.outputs
    return replace(s.graph, outputs=(*s.graph.outputs, str(name))) if is_new else None


def read_again(s: Subject) -> Graph | None:
    """By an op that trusts what the converter believes of a result."""
    if not (name := _shown(s, node := s.node())):
        return None
    y, x = Ref(name), Ref(next(node.operands(), name))
    readers: list[tuple[str, dict[str, Argument]]] = [
        ("view.default", {"self": y, "size": (-1,)}),
        ("view.default", {"self": y, "size": (-1,)}),
        ("add.Tensor", {"self": y, "other": x}),
        ("mul.Tensor", {"self": y, "other": y}),
        ("cat.default", {"tensors": (y, x), "dim": -1}),
        ("clone.default", {"self": y}),
    ]
    reader = Node(*s.draw.choice(readers), (next(fresh_ids(s.graph)),))
    outputs = (*(one for one in s.graph.outputs if one != name), *reader.results)
    return replace(s.graph, nodes=(*s.graph.nodes, reader), outputs=outputs)


def computed_operand(s: Subject) -> Graph | None:
    """In place of a leaf. After a convolution, a back end may hold an image in its own layout."""
    node, leaves = s.node(), s.graph.leaves
    read = [leaf for leaf in leaves if leaf.id in set(node.operands())]
    if not read:
        return None
    leaf, ids = read[0] if s.draw.chance(0.7) else s.draw.choice(read), fresh_ids(s.graph)
    x, result = s.values[leaf.id], next(ids)
    producer = Node(
        s.draw.choice(("clone.default", "abs.default")), {"self": Ref(leaf.id)}, (result,)
    )
    if x.ndim == 4 and x.is_floating_point() and x.shape[1] <= _MOST_CHANNELS:
        mixing = torch.eye(x.shape[1], dtype=x.dtype).roll(1, 0)[..., None, None]
        leaves += (Leaf(next(ids), Array.of(mixing), "parameter"),)
        arguments: dict[str, Argument] = {"input": Ref(leaf.id), "weight": Ref(leaves[-1].id)}
        producer = Node("conv2d.default", arguments, (result,))
    place = s.graph.nodes.index(node)
    reader = renamed([node], {leaf.id: result})
    nodes = (*s.graph.nodes[:place], producer, *reader, *s.graph.nodes[place + 1 :])
    return replace(s.graph, leaves=leaves, nodes=nodes)


def twin(s: Subject) -> Graph | None:
    """The same call again, which a later edit may make differ."""
    if not _shown(s, node := s.node()):
        return None
    results = tuple(name for _, name in zip(node.results, fresh_ids(s.graph), strict=False))
    nodes = (*s.graph.nodes, replace(node, results=results))
    return replace(s.graph, nodes=nodes, outputs=(*s.graph.outputs, results[0]))
