"""Giving the values of a graph other ids."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Block, Graph, Leaf, Node, Ref, Size, all_nodes


def renamed(nodes: Sequence[Node], names: Mapping[str, str]) -> tuple[Node, ...]:
    """An id that `names` lacks stays as it is."""
    return tuple(
        replace(
            node,
            args={key: _renamed_argument(value, names) for key, value in node.args.items()},
            results=renamed_ids(node.results, names),
            branches=tuple(
                Block(
                    renamed_ids(branch.parameters, names),
                    renamed(branch.nodes, names),
                    renamed_ids(branch.outputs, names),
                )
                for branch in node.branches
            ),
        )
        for node in nodes
    )


def renamed_ids(ids: Sequence[str], names: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(names.get(name, name) for name in ids)


def renamed_leaf(leaf: Leaf, names: Mapping[str, str]) -> Leaf:
    overlap = leaf.overlap and replace(leaf.overlap, other=names[leaf.overlap.other])
    return replace(leaf, id=names[leaf.id], overlap=overlap)


def _renamed_argument(argument: Argument, names: Mapping[str, str]) -> Any:
    if isinstance(argument, tuple):
        return tuple(_renamed_argument(atom, names) for atom in argument)
    if isinstance(argument, Size):
        return replace(argument, of=names.get(argument.of, argument.of))
    return Ref(names.get(argument.id, argument.id)) if isinstance(argument, Ref) else argument


def all_ids(graph: Graph) -> Iterator[str]:
    yield from (leaf.id for leaf in graph.leaves)
    for node in all_nodes(graph.nodes):
        yield from node.results
        yield from (name for block in node.branches for name in block.parameters)


def fresh_ids(graph: Graph) -> Iterator[str]:
    last = max((int(name[1:]) for name in all_ids(graph)), default=0)
    return (f"x{number}" for number in itertools.count(last + 1))
