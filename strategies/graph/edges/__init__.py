"""Moves a drawn graph towards the edges of what torch takes.

Recipes keep to the calls on which all honest back ends agree. A run with a baseline need not: a
call that means little is wrong in both versions, and is left out. So here only torch decides.
"""

import functools
import itertools

import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import Plan
from parityfuzz.ops import aten, grids
from parityfuzz.ops.dtypes import ALL_DTYPES
from parityfuzz.ops.feature_rules import feature_flaw
from parityfuzz.ops.renaming import fresh_ids
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.edges import arguments, leaves, wiring
from parityfuzz.strategies.graph.edges.subject import Edit, Subject
from parityfuzz.strategies.graph.knobs import knobs_of
from parityfuzz.strategies.graph.trying import tried

Ran = tuple[Graph, list[aten.Values]]  # with the values of each set of inputs

_COUNTS, _MUTANTS_COUNTS = (0, 1, 1, 1, 2, 2, 3, 4), (0, 0, 1, 1, 2)  # a mutant has had its own
_TRIES = 4  # for each edit
_MOST_ELEMENTS = 1 << 14  # of a result
# These keep to the rules of every feature, and move no write to a const.
_ALWAYS: dict[Edit, float] = {arguments.edge_value: 9, wiring.shown_inside: 0.5}
_PLAIN: dict[Edit, float] = {
    **_ALWAYS,
    arguments.other_overload: 2,
    arguments.other_pieces: 1,
    arguments.one_operand_twice: 0.3,
    leaves.other_side: 4,
    leaves.other_rank: 2.5,
    leaves.other_dtype: 4,
    leaves.other_values: 2.5,
    leaves.other_role: 1.5,
    leaves.other_layout: 1.5,
    wiring.read_again: 2,
    wiring.computed_operand: 2.5,
    wiring.twin: 0.5,
}


def at_edges(draw: Draw, plan: Plan, graph: Graph, values: list[aten.Values]) -> Ran:
    """After a few edits. `values` are those of `graph`."""
    if any(node.branches for node in graph.nodes):
        return graph, values
    is_plain = not (
        graph.features or grids.is_quantized(graph) or any(map(aten.writes, graph.nodes))
    )
    edits = _PLAIN if is_plain else _ALWAYS
    count = draw.choice(_MUTANTS_COUNTS if plan.seeds else _COUNTS)
    most_rank = knobs_of(plan).max_rank
    with aten.without_onednn(), torch.inference_mode():
        for _ in range(count * _TRIES):
            edit = draw.weighted(list(edits), list(edits.values()))
            edited = edit(Subject(draw, plan, graph, values[0]))
            if edited and (ran := tried(functools.partial(_run, edited, most_rank))):
                (graph, values), count = ran, count - 1
            if not count:
                break
    return graph, values


def _run(graph: Graph, most_rank: int) -> Ran | None:
    """With as many results as each node now has, and without the leaves that none reads."""
    values, nodes, outputs = aten.leaf_tensors(graph), [], list(graph.outputs)
    unused = fresh_ids(graph)
    for node in graph.nodes:
        results = aten.run_node(node, values)
        if len(results) > len(node.results) + 8 or not all(_fits(y, most_rank) for y in results):
            return None
        further = tuple(itertools.islice(unused, max(len(results) - len(node.results), 0)))
        nodes.append(replace(node, results=node.results[: len(results)] + further))
        values.update(zip(nodes[-1].results, results, strict=True))
        outputs += further
    read = {name for node in nodes for name in node.needs()}
    graph = replace(
        graph,
        leaves=tuple(leaf for leaf in graph.leaves if leaf.id in read),
        nodes=tuple(nodes),
        outputs=tuple(name for name in outputs if name in values),
    )
    if not graph.outputs or not all(node.results for node in nodes) or feature_flaw(graph):
        return None
    return graph, [values, *(aten.run_eagerly(graph, i) for i in graph.rounds if i)]


def _fits(result: torch.Tensor, most_rank: int) -> bool:
    is_small = result.numel() <= _MOST_ELEMENTS and result.ndim <= most_rank
    return is_small and dtype_name(result.dtype) in ALL_DTYPES
