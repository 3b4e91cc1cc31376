"""Compiling many graphs as one module, since a compiler's fixed cost dwarfs that of a graph."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Node, Round, all_nodes
from parityfuzz.cases.plan import name_of
from parityfuzz.ops.renaming import all_ids, renamed, renamed_ids, renamed_leaf
from parityfuzz.targets.base import Target, UnsupportedError
from parityfuzz.targets.passes import shared_among

Observation = tuple[Round, ...]
ObservedOrRefused = Observation | UnsupportedError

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

    def run_packed(self, cases: Sequence[Graph]) -> list[ObservedOrRefused]:
        outcomes: dict[int, ObservedOrRefused] = {}
        for index, graph in enumerate(cases):
            try:
                self.screen(graph)
                if len(cases) > 1:  # a lone graph is being reduced, and gets the real answer
                    self._recall(graph)
            except UnsupportedError as refusal:
                outcomes[index] = refusal
        pending = [
            {
                i: graph
                for i, graph in enumerate(cases)
                if i not in outcomes and graph.features == one
            }
            for one in dict.fromkeys(graph.features for graph in cases)
        ]
        while pending:
            if not (pack := pending.pop()):
                continue
            graphs = list(pack.values())
            dialect = self.dialect(graphs[0]) + name_of(graphs[0].features)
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
        dialect = self.dialect(graph) + name_of(graph.features)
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
    """One graph that holds all of `graphs` side by side. They share their options and features."""
    if len(graphs) == 1:
        return graphs[0]
    numbers, taken = itertools.count(), set[str]()
    leaves, nodes, outputs = [], list[Node](), list[str]()
    for graph in graphs:
        ids = {name: f"v{next(numbers)}" for name in dict.fromkeys(all_ids(graph))}
        for leaf in graph.leaves:
            name = "" if leaf.role == "input" else _claim(leaf.name or ids[leaf.id], taken)
            leaves.append(replace(renamed_leaf(leaf, ids), name=name))
        nodes += renamed(graph.nodes, ids)
        outputs += renamed_ids(graph.outputs, ids)
    return replace(graphs[0], leaves=tuple(leaves), nodes=tuple(nodes), outputs=tuple(outputs))


def split(graphs: Sequence[Graph], merged: Observation) -> list[Observation]:
    """Each graph's own part of what `merge(graphs)` did."""
    if len(graphs) == 1:
        return [merged]
    expected = sum(len(graph.outputs) for graph in graphs)
    if any(len(seen.outputs) != expected for seen in merged):
        raise RuntimeError("the compiled module returns the wrong number of outputs")
    outputs = _places([len(graph.outputs) for graph in graphs])
    inputs = _places([len(graph.inputs) for graph in graphs])
    buffers = _places([len(graph.buffers) for graph in graphs])
    # The gradients of all inputs come before those of all parameters.
    of_inputs = [sum(leaf.role == "input" for leaf in graph.learnt) for graph in graphs]
    of_parameters = [len(graph.learnt) - n for graph, n in zip(graphs, of_inputs, strict=True)]
    gradients = _places(of_inputs + of_parameters)

    def part(seen: Round, number: int) -> Round:
        own, given, learnt = outputs[number], inputs[number], gradients[number :: len(graphs)]
        shared = ((o - own.start, i - given.start) for o, i in seen.shared or () if o in own)
        return Round(
            _at(seen.outputs, own),
            seen.inputs_after and _at(seen.inputs_after, given),
            seen.buffers_after and _at(seen.buffers_after, buffers[number]),
            seen.gradients and _at(seen.gradients, itertools.chain(*learnt)),
            seen.shared and tuple(shared),
        )

    # A round that runs the first inputs again is the last, in the merged graph too.
    return [
        tuple(
            part(merged[-1 if position and not index else position], number)
            for position, index in enumerate(graph.rounds)
        )
        for number, graph in enumerate(graphs)
    ]


def _places(counts: Sequence[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate([0, *counts]))))


def _at(arrays: Sequence[Array], places: Iterable[int]) -> tuple[Array, ...]:
    return tuple([arrays[place] for place in places])


def _claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += f"_{len(taken)}"
    taken.add(name)
    return name
