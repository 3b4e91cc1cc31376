"""Compiling many graphs as one module, since a compiler's fixed cost dwarfs that of a graph."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Argument, Block, Graph, Node, Ref, Round, all_nodes
from parityfuzz.targets.base import Target, UnsupportedError
from parityfuzz.targets.passes import shared_among

Observation = tuple[Round, ...]
Outcome = Observation | UnsupportedError

_REFUSALS_TO_LEARN = 3


class PackingTarget(Target[Graph]):
    """Runs a pack as one merged graph. A refused graph does not void the others."""

    def __init__(self) -> None:
        self._accepted: defaultdict[str, set[str]] = defaultdict(set)  # both by dialect
        self._refusals: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def run_quickly(self, graph: Graph) -> Observation:
        """`run`, with any shortcut. An UnsupportedError should name its ops."""
        observation: Observation = self.run(graph)
        return observation

    def screen(self, graph: Graph) -> None:
        """Raise UnsupportedError for a graph that a cheap check shows to be refused."""

    def dialect(self, graph: Graph) -> str:
        """The form in which `graph` reaches the target, where that decides which ops it takes."""
        return ""

    def run_packed(self, cases: Sequence[Graph]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        for index, graph in enumerate(cases):
            try:
                self.screen(graph)
                if len(cases) > 1:  # a lone graph is being reduced, and gets the real answer
                    self._recall(graph)
            except UnsupportedError as refusal:
                outcomes[index] = refusal
        pending = [{i: graph for i, graph in enumerate(cases) if i not in outcomes}]
        while pending:
            if not (pack := pending.pop()):
                continue
            graphs = list(pack.values())
            dialect = self.dialect(graphs[0])
            try:
                with shared_among(graphs, merged := merge(graphs)):
                    observation = self.run_quickly(merged)
            except UnsupportedError as refusal:
                if len(pack) > 1:
                    pending += _divide(pack, refusal)
                else:
                    outcomes[min(pack)] = refusal
                    self._refusals[dialect].update(_overloads(graphs[0], refusal.ops))
            else:
                outcomes.update(zip(pack, split(graphs, observation), strict=True))
                self._accepted[dialect].update(n.op for g in graphs for n in all_nodes(g.nodes))
        return [outcomes[index] for index in range(len(cases))]

    def _recall(self, graph: Graph) -> None:
        """Refuse an op that the target has named again and again, and has never taken."""
        dialect = self.dialect(graph)
        refusals, accepted = self._refusals[dialect], self._accepted[dialect]
        for node in all_nodes(graph.nodes):
            if refusals[node.op] >= _REFUSALS_TO_LEARN and node.op not in accepted:
                raise UnsupportedError(f"{node.op} was refused each time before", [node.name])


def _overloads(graph: Graph, names: Sequence[str]) -> set[str]:
    return {node.op for node in all_nodes(graph.nodes) if node.name in names}


def _divide(pack: dict[int, Graph], refusal: UnsupportedError) -> list[dict[int, Graph]]:
    """Set the graphs with a named op apart, or else halve the pack."""
    apart = [index for index, graph in pack.items() if _overloads(graph, refusal.ops)]
    if not 0 < len(apart) < len(pack):
        apart = list(pack)[: len(pack) // 2]
    return [{i: pack[i] for i in pack if i not in apart}, {i: pack[i] for i in apart}]


def merge(graphs: Sequence[Graph]) -> Graph:
    """One graph that holds all of `graphs` side by side. They share their options."""
    if len(graphs) == 1:
        return graphs[0]
    numbers, taken = itertools.count(), set[str]()
    leaves, nodes, outputs = [], list[Node](), list[str]()
    for graph in graphs:
        ids = defaultdict[str, str](lambda: f"v{next(numbers)}")
        for leaf in graph.leaves:
            name = "" if leaf.role == "input" else _claim(leaf.name or ids[leaf.id], taken)
            leaves.append(replace(leaf, id=ids[leaf.id], name=name))
        nodes += _renamed(graph.nodes, ids)
        outputs += (ids[name] for name in graph.outputs)
    return Graph(tuple(leaves), tuple(nodes), tuple(outputs), options=graphs[0].options)


def split(graphs: Sequence[Graph], merged: Observation) -> list[Observation]:
    """Each graph's own part of what `merge(graphs)` did."""
    if len(graphs) == 1:
        return [merged]
    expected = sum(len(graph.outputs) for graph in graphs)
    if any(len(seen.outputs) != expected for seen in merged):
        raise RuntimeError("the compiled module returns the wrong number of outputs")
    parts, first_output, first_input = [], 0, 0
    for graph in graphs:
        outputs = slice(first_output, first_output := first_output + len(graph.outputs))
        inputs = slice(first_input, first_input := first_input + len(graph.inputs))
        # The last round of every graph with reruns is its first again.
        rounds = (*merged[: len(graph.rounds) - 1], merged[-1 if len(graph.rounds) > 1 else 0])
        parts.append(
            tuple(
                Round(seen.outputs[outputs], seen.inputs_after and seen.inputs_after[inputs])
                for seen in rounds
            )
        )
    return parts


def _claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += f"_{len(taken)}"
    taken.add(name)
    return name


def _renamed(nodes: Sequence[Node], ids: Mapping[str, str]) -> Iterator[Node]:
    for node in nodes:
        branches = tuple(
            Block(
                tuple(ids[name] for name in branch.parameters),
                tuple(_renamed(branch.nodes, ids)),
                tuple(ids[name] for name in branch.outputs),
            )
            for branch in node.branches
        )
        args = {name: _renamed_argument(argument, ids) for name, argument in node.args.items()}
        results = tuple(ids[name] for name in node.results)
        yield replace(node, args=args, results=results, branches=branches)


def _renamed_argument(argument: Argument, ids: Mapping[str, str]) -> Argument:
    if isinstance(argument, tuple):
        return tuple(Ref(ids[a.id]) if isinstance(a, Ref) else a for a in argument)
    return Ref(ids[argument.id]) if isinstance(argument, Ref) else argument
