"""One round of a graph with features, as a plain graph that computes the same values."""

import itertools

from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.cases.plan import ALIASING, DYNAMIC, STATE
from parityfuzz.ops import aten, sizes
from parityfuzz.ops.renaming import fresh_ids, renamed


def plain(graph: Graph, index: int) -> Graph:
    """It has one round, and every value of round `index` keeps its id."""
    leaves = tuple(_in_round(leaf, index) for leaf in graph.leaves)
    static = replace(graph, leaves=leaves, nodes=nodes_in_round(graph, index), features=())
    if STATE in graph.features:
        return _after_earlier_calls(static, graph, index)
    if ALIASING in graph.features:
        return _as_views(static, graph, index)
    return static


def nodes_in_round(graph: Graph, index: int) -> tuple[Node, ...]:
    """With each size as the number that it is in that round."""
    if DYNAMIC not in graph.features:
        return graph.nodes
    values = aten.run_eagerly(graph, index)
    return tuple(sizes.with_numbers(node, values) for node in graph.nodes)


def _in_round(leaf: Leaf, index: int) -> Leaf:
    return replace(leaf, value=leaf.in_round(index), reruns=(), overlap=None, is_number=False)


def _after_earlier_calls(static: Graph, graph: Graph, index: int) -> Graph:
    """The calls one after another, on the same buffers."""
    fresh, leaves, nodes = fresh_ids(graph), list(static.leaves), list[Node]()
    results = [name for node in graph.nodes for name in node.results]
    for earlier in range(index):
        names = dict(zip([*(x.id for x in graph.inputs), *results], fresh, strict=False))
        leaves += (replace(_in_round(x, earlier), id=names[x.id]) for x in graph.inputs)
        nodes += renamed(nodes_in_round(graph, earlier), names)
    return replace(static, leaves=tuple(leaves), nodes=(*nodes, *static.nodes))


def _as_views(static: Graph, graph: Graph, index: int) -> Graph:
    """Inputs that overlap become views of one leaf."""
    fresh, values = fresh_ids(graph), aten.leaf_tensors(graph, index)
    pairs = [
        (leaf.overlap.other, leaf.id)
        for leaf in graph.inputs
        if leaf.overlap and index >= leaf.overlap.from_round
    ]
    leaves = [leaf for leaf in static.leaves if leaf.id not in itertools.chain(*pairs)]
    views = []
    for pair in pairs:
        first = values[pair[0]]
        length = first.untyped_storage().nbytes() // first.element_size()
        leaves.append(Leaf(next(fresh), Array.of(first.as_strided((length,), (1,), 0))))
        for name in pair:
            view = values[name]
            place = tuple(view.shape), view.stride(), int(view.storage_offset())
            args = dict(zip(("size", "stride", "storage_offset"), place, strict=True))
            views.append(Node("as_strided.default", {"self": Ref(leaves[-1].id), **args}, (name,)))  # type: ignore[dict-item]
    return replace(static, leaves=tuple(leaves), nodes=(*views, *static.nodes))
