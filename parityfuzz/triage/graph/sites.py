"""A trigger's sites are the nodes at which it holds. Cut them out, cure them, or draw others."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from parityfuzz.cases.base import OP_FACT, BadInputError
from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.families.graph.editing import edits, enrichment
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import DTYPES
from parityfuzz.ops.facts import topic
from parityfuzz.ops.groups import GROUPS
from parityfuzz.ops.situations import DEPTH, situations, split
from parityfuzz.ops.table import KINDS, computation, computed_by, groups_of
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import ALL_OPS, draw_graph
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.triage.graph.op_variants import as_op, stand_ins, with_other_node
from parityfuzz.triage.graph.variants import variants_of

_CURES_TRIED = 12
_FRESH_DRAWS = 150


def holds(graph: Graph, trigger: frozenset[str]) -> bool:
    return any(situation.facts >= trigger for situation in situations(graph))


def _positions(graph: Graph, trigger: frozenset[str]) -> list[int]:
    """A node in a branch counts as its `cond`."""
    found = {one.node.results for one in situations(graph) if one.node and one.facts >= trigger}
    return [
        position
        for position, node in enumerate(graph.nodes)
        if any(inner.results in found for inner in all_nodes((node,)))
    ]


def parts(graph: Graph, trigger: frozenset[str]) -> Iterator[Graph]:
    """Each such node, with as few of its producers as keep the trigger; then the whole graph."""
    for position in _positions(graph, trigger):
        kept = {position}
        for _ in range(DEPTH + 1):
            part = _keeping(graph, kept)
            if part and len(kept) < len(graph.nodes) and holds(part, trigger):
                yield part
                break
            read = {name for index in kept for name in graph.nodes[index].operands()}
            kept |= {i for i, node in enumerate(graph.nodes) if read.intersection(node.results)}
    yield graph


def rest(graph: Graph, trigger: frozenset[str]) -> Graph | None:
    """What those nodes give is fed to the others as right values."""
    kept = set(range(len(graph.nodes))) - set(_positions(graph, trigger))
    return _keeping(graph, kept) if 0 < len(kept) < len(graph.nodes) else None


def _keeping(graph: Graph, positions: set[int]) -> Graph | None:
    with contextlib.suppress(*aten.REJECTIONS):
        kept = edits.keeping(graph, positions)
        kept = edits.without_leaves(kept, edits.unused_leaves(kept))
        return kept if is_sound(kept) else None
    return None


def cured(graph: Graph, trigger: frozenset[str], cure: str) -> Iterator[Graph]:
    variants = itertools.islice(variants_of(graph, topic(split(cure)[1])), _CURES_TRIED)
    return (variant for variant in variants if is_sound(variant) and not holds(variant, trigger))


def with_unrelated_ops(graph: Graph, trigger: frozenset[str]) -> Iterator[Graph]:
    last = len(graph.nodes) - 1
    others = (one for node in graph.nodes[last:] for kind in KINDS for one in stand_ins(node, kind))
    variants = (with_other_node(graph, last, other) for other in others)
    return (variant for variant in variants if is_sound(variant) and holds(variant, trigger))


def fresh_graphs(graph: Graph, trigger: frozenset[str]) -> Iterator[Graph]:
    """With the trigger: a larger graph, each op that it names, and then newly drawn ones."""
    larger = enrichment.with_rounds(enrichment.grown(graph), enrichment.REFILLS[:3])
    variants = [larger]
    for position, node in enumerate(larger.nodes):
        named = (group for group in groups_of(computed_by(node)) if f"op: {group}" in trigger)
        members = (name for group in named for name in GROUPS.get(group, ()))
        others = filter(None, (as_op(node, name) for name in members if name != computed_by(node)))
        variants += [with_other_node(larger, position, other) for other in others]
    yield from (variant for variant in variants if is_sound(variant) and holds(variant, trigger))
    yield from drawn_like(graph, trigger)


def drawn_like(graph: Graph, trigger: frozenset[str]) -> Iterator[Graph]:
    """Fresh graphs of the same ops, in all their spellings, that have the trigger."""
    scopes = {fact.removeprefix(OP_FACT) for fact in trigger if fact.startswith(OP_FACT)}
    own = {computed_by(node) for node in graph.nodes}
    names = [
        name
        for name in ALL_OPS
        if (main := computation(name)) in own or scopes.intersection(groups_of(main))
    ]
    names += [node.name for node in graph.nodes if node.name in RECIPES]
    if not names:
        return
    dtypes = {leaf.value.dtype for leaf in graph.leaves} - {DTYPES[0]}
    needed = {RECIPES[name].flavour for name in names} - {""}
    odds = Odds(
        flavours=dict.fromkeys(dtypes, 0.6) | dict.fromkeys(needed, 1.0),
        dtypes=dict.fromkeys(dtypes | needed, True),
        attribute_share=0.5,
        reruns=2,
    )
    # The graph's own spellings take turns with each other one, so that a few draws have both.
    spelled = {node.name for node in graph.nodes}
    others = [{name} for name in names if name not in spelled] or [spelled]
    with contextlib.suppress(BadInputError):  # some ops cannot stand first in a graph
        for seed in range(_FRESH_DRAWS):
            favoured = others[seed // 2 % len(others)] if seed % 2 else spelled
            recipes = {name: 1.0 + 3 * len(names) * (name in favoured) for name in names}
            plan = Plan(len(graph.nodes), odds | Odds(recipes=recipes), features=graph.features)
            drawn = draw_graph(RandomDraw(seed), plan, Counter())
            if holds(drawn, trigger):
                yield replace(drawn, options=graph.options)
