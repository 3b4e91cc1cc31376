"""Facts belong to one node. Its situation is what is true of it, of its producers and of the graph.

A producer's fact begins with "from ", so "from op: permute" says that a permute feeds the node.
"""

from collections.abc import Iterable
from typing import NamedTuple

from parityfuzz.cases.graph import Graph, Node
from parityfuzz.ops import aten
from parityfuzz.ops.facts import leaf_facts, node_facts, operand_facts, whole_graph_facts

FROM = "from "
DEPTH = 2  # how many producers back a situation reaches


class Situation(NamedTuple):
    node: Node | None  # None for a graph in which no node runs
    facts: frozenset[str]


@aten.without_onednn()
def situations(graph: Graph) -> list[Situation]:
    """One for each node that runs, in any round, and in the order in which they run."""
    leaves = {leaf.id: leaf for leaf in graph.leaves}
    shared = set(whole_graph_facts(graph))
    read = {operand for node in graph.nodes if not node.branches for operand in node.operands()}
    nodes: dict[tuple[str, ...], Node] = {}
    own: dict[tuple[str, ...], set[str]] = {}

    def step(node: Node, values: aten.Values) -> aten.Results:
        nodes[node.results] = node
        own.setdefault(node.results, set()).update(node_facts(node, values, {}, leaves))
        return aten.run_node(node, values)

    for index in sorted(set(graph.rounds)):
        values = aten.leaf_tensors(graph, index)
        for name in leaves.keys() - read:
            shared.update(operand_facts([values[name]]), leaf_facts(leaves[name]))
        aten.run_nodes(graph.nodes, values, step)
    producers = {name: node for node in nodes.values() for name in node.results}

    def upstream(node: Node, steps: int) -> set[str]:
        sources = [producers[name] for name in node.operands() if name in producers and steps]
        return own[node.results].union(*(as_producer(upstream(s, steps - 1)) for s in sources))

    found = [Situation(node, frozenset(shared | upstream(node, DEPTH))) for node in nodes.values()]
    return found or [Situation(None, frozenset(shared))]


def as_producer(facts: Iterable[str]) -> set[str]:
    return {FROM + fact for fact in facts}


def split(fact: str) -> tuple[int, str]:
    """How many producers back a fact holds, and the fact as it reads there."""
    steps = 0
    while fact.startswith(FROM):
        steps, fact = steps + 1, fact.removeprefix(FROM)
    return steps, fact
