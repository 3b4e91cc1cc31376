"""The graph family: ATen op graphs, judged against torch in float64."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Failure, Traits, Verdict
from parityfuzz.families.base import (
    NOTHING_KNOWN,
    Family,
    Feedback,
    Known,
    Script,
    StillFails,
)
from parityfuzz.families.graph import listing, reducer, repro, validation
from parityfuzz.families.graph.differences import differing_outputs
from parityfuzz.families.graph.editing import edits
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops.aten import REJECTIONS, Values, run_eagerly
from parityfuzz.ops.facts import graph_facts
from parityfuzz.oracles.graph import judge
from parityfuzz.oracles.graph.blindness import is_sampled
from parityfuzz.oracles.graph.lossy.rounds import judge_rounded
from parityfuzz.strategies import graph as generator
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.edges import at_edges
from parityfuzz.strategies.graph.focus import grow_focused
from parityfuzz.strategies.graph.forms import forms
from parityfuzz.strategies.graph.seeds import library, mutants, sketch
from parityfuzz.strategies.graph.visits import grow_visit
from parityfuzz.targets.compiling.packing import merge

_REMEMBERED = 64  # the largest pack


class GraphFamily(Family[Graph]):
    case_type = Graph
    all_ops = tuple(generator.ALL_OPS)

    def __init__(self) -> None:
        # A graph is drawn by running it, so the judge need not run it again.
        self._drawn: dict[int, tuple[Graph, Sequence[Values]]] = {}
        self._judged = Counter[int]()  # for each target

    def plan(self, draw: Draw, feedback: Feedback, size: int | None) -> Plan:
        return generator.plan_batch(
            draw,
            size,
            compared=feedback.compared,
            refused=feedback.refused,
            named=feedback.named,
            failed=feedback.failed,
            triggers=feedback.triggers,
            promise=feedback.promise,
        )

    def draw(self, draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> Graph:
        builder = (
            mutants.grow_mutant(draw, plan, steered)
            or grow_visit(draw, plan, steered)
            or grow_focused(draw, plan, steered)
        )
        graph, values = builder.finish(), builder.eager_values()
        if plan.edges:
            graph, values = at_edges(draw, plan, graph, values)
        self._drawn[id(graph.nodes)] = graph, values
        if len(self._drawn) > _REMEMBERED:
            del self._drawn[next(iter(self._drawn))]
        return graph

    def as_seed(self, case: Graph) -> bytes:
        """For `Plan.seeds`. Empty where the case cannot be varied."""
        return sketch.encode(form) if (form := sketch.sketch_of_graph(case)) else b""

    def built_in_seeds(self, draw: Draw, run: int, turns: range) -> list[bytes]:
        """Those whose turn it is, in the run with the seed `run`."""
        return [sketch.encode(library.built_in(draw, run, turn)) for turn in turns]

    def idioms(self, run: int, numbers: Sequence[int]) -> list[bytes]:
        """The built-in seeds that passes look for. A number past the last gives none."""
        return [sketch.encode(one) for one in library.idioms(run, numbers)]

    def judge(self, case: Graph, observation: Any, traits: Traits) -> Verdict:
        drawn, eager = self._drawn.pop(id(case.nodes), (None, ()))
        same = drawn is not None and drawn.leaves is case.leaves and not case.features
        if any(one.contents for one in observation):
            return judge_rounded(case, observation, traits)
        self._judged[id(traits)] += 1
        measure = is_sampled(case, traits.stretch, self._judged[id(traits)])
        verdict = judge(case, observation, traits, measure, eager if same else ())
        is_idle = verdict.passed and any(one.is_unchanged for one in observation)
        return replace(verdict, is_idle=True) if is_idle else verdict

    def differing_parts(self, case: Graph, ours: Any, theirs: Any) -> Iterable[tuple[Any, Any]]:
        """For each output in which two observations differ: both, with all else made right."""
        return differing_outputs(case, ours, theirs)

    def single_nodes(self, case: Graph) -> Iterator[Graph]:
        """Each as a graph of its own, which is fed the right values."""
        for position in range(len(case.nodes)):
            with contextlib.suppress(*REJECTIONS):
                alone = edits.keeping(case, [position])
                if is_sound(alone := edits.without_leaves(alone, edits.unused_leaves(alone))):
                    yield alone

    def shrinks(self, case: Graph) -> Iterator[Graph]:
        return reducer.shrinks(case)

    def leads_to(self, failure: Failure, other: Failure) -> bool:
        """A wrong result can show downstream as another one, or as an error."""
        return other.kind == "mismatch" or other.is_like(failure)

    def reduce(
        self,
        case: Graph,
        failure: Failure,
        still_fails: StillFails[Graph],
        known: Known = NOTHING_KNOWN,
    ) -> Graph:
        return reducer.Reducer(case, failure, still_fails, known).reduce()

    def facts(self, case: Graph) -> frozenset[str]:
        return graph_facts(case)

    def ops(self, case: Graph) -> tuple[str, ...]:
        return tuple(node.name for node in all_nodes(case.nodes))

    def marks(self, case: Graph) -> Iterable[str]:
        return generator.marks(case)

    def forms(self, case: Graph) -> set[tuple[str, str]]:
        drawn, eager = self._drawn.get(id(case.nodes), (None, ()))
        return forms(case, eager if drawn else [run_eagerly(case, i) for i in case.rounds[:2]])

    def joined(self, cases: Sequence[Graph]) -> Graph:
        return merge(cases)

    def describe(self, case: Graph) -> str:
        return listing.describe(case)

    def diagram(self, case: Graph) -> tuple[tuple[str, tuple[int, ...]], ...]:
        """Boxes for a drawing: each has a label, and the indices of earlier ones that feed it."""
        return listing.diagram(case)

    def repro(
        self, case: Graph, failure: Failure, traits: Traits, target_part: str
    ) -> dict[str, bytes]:
        return repro.repro_files(case, failure, traits, target_part)

    def readable_repros(
        self, case: Graph, failure: Failure, traits: Traits, target_part: str
    ) -> Iterable[Script]:
        return repro.readable_scripts(case, failure, traits, target_part)

    def validate(self, case: Graph) -> None:
        validation.validate(case)

    def second_opinion(self, case: Graph, failure: Failure) -> str:
        """What an independent reference says of a reduced finding, in one line."""
        # JAX takes seconds to import, and most runs never need it.
        from parityfuzz.oracles.graph.jax_opinion import second_opinion

        return second_opinion(case, failure)


FAMILY = GraphFamily()
