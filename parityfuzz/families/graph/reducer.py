"""From a failing graph to the smallest one with the same cause, in few calls of the target."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.cases.verdict import SLIGHT, Failure, follows
from parityfuzz.families.base import Known, StillFails
from parityfuzz.families.graph.editing import (
    attribute_edits,
    decomposition,
    edits,
    enrichment,
    feature_edits,
    grid_edits,
    leaf_edits,
    shape_edits,
)
from parityfuzz.families.graph.editing.edits import Edit
from parityfuzz.families.graph.editing.soundness import is_sound, output_types
from parityfuzz.ops import aten
from parityfuzz.ops.table import computed_by
from parityfuzz.oracles.graph.failures import (
    NON_FINITE,
    WRONG_DTYPE,
    WRONG_INPUT,
    WRONG_SHAPE,
    WRONG_VALUES,
)

T = TypeVar("T")
Pass = Callable[[Graph], Iterable[Edit]]

_MALFORMED = (WRONG_SHAPE, WRONG_DTYPE)
_MISSES_PER_BUDGET_CHECK = 6
_RECOGNISED_UP_TO = 3  # nodes
_DETAILED_UP_TO = 24  # nodes; a graph that stays larger is not worth polishing call by call


def shrinks(graph: Graph) -> Iterator[Graph]:
    """Every single step that the reducer knows, on sound ground."""
    passes: list[Pass] = [
        _node_removals,
        *_STRUCTURE,
        *_SIMPLIFICATIONS,
        shape_edits.smaller_shapes,
    ]
    candidates = (candidate for step in passes for _, candidate in step(graph))
    pruned = (edits.without_leaves(one, edits.unused_leaves(one)) for one in candidates)
    return (candidate for candidate in pruned if candidate != graph and is_sound(candidate))


def _node_removals(graph: Graph) -> Iterator[Edit]:
    positions = set(range(len(graph.nodes)))
    return ((position, edits.keeping(graph, positions - {position})) for position in positions)


class _BudgetSpentError(Exception):
    pass


_STRUCTURE: list[Pass] = [
    edits.fewer_outputs,
    grid_edits.without_quantization,
    edits.inlined,
    edits.bypassed,
    edits.out_of_place,
]
_SIMPLIFICATIONS: list[Pass] = [
    feature_edits.less_of_the_feature,
    leaf_edits.simpler_leaves,
    attribute_edits.fewer_attributes,
    grid_edits.per_tensor,
    grid_edits.simpler_grids,
    leaf_edits.simpler_dtypes,
    edits.separate_operands,
    shape_edits.ordinary_ranks,
]


class Reducer:
    def __init__(
        self, graph: Graph, failure: Failure, still_fails: StillFails[Graph], known: Known
    ) -> None:
        self.graph, self.failure = graph, failure
        self._still_fails, self._known = still_fails, known
        self._may_be_undefined = not is_sound(graph)
        self._spent: set[object] = set()
        self._visited, self._misses = [graph], 0
        self._values_matter, self._has_decomposed = True, False
        # A leaf can matter without being read: by its name, or by being there at all.
        self._pinned = {*edits.unused_leaves(graph), *(x.id for x in graph.consts if x.name)}

    def reduce(self) -> Graph:
        if output_types(self.graph) is not None:
            with contextlib.suppress(_BudgetSpentError):
                self._reduce()
        return self.graph

    def _reduce(self) -> None:
        self._drop_features()
        self._reduce_rounds()
        self._locate()
        self._isolate_a_size()
        while True:
            before = self.graph
            self._remove_nodes()
            self._run(self._fewer_pinned, *_STRUCTURE)
            if len(self.graph.nodes) > _DETAILED_UP_TO and self.graph == before:
                break
            self._drop_features()
            self._run(*_SIMPLIFICATIONS)
            if self._is_known():
                return
            self._polish()
            if self.graph == before and not self._decompose():
                break
        self._run(leaf_edits.shorter_values, leaf_edits.simpler_names)
        self._attempt(edits.renumbered(self.graph), prune=False)

    def _polish(self) -> None:
        if len(self.graph.nodes) <= _DETAILED_UP_TO:
            if self.failure.symptom == NON_FINITE:
                self._seek_wrong_values()
            before = self.graph
            self._run(leaf_edits.simpler_values, follow=self.failure.symptom == NON_FINITE)
            self._values_matter &= self.graph == before and self.failure.kind == "mismatch"
            self._run(self._smaller_shapes, attribute_edits.smaller_attributes)
            self._run(shape_edits.lower_ranks)

    def _seek_wrong_values(self) -> None:
        """A NaN may be the far end of a bug that gives wrong finite values too."""
        if all(leaf.value.torch().isfinite().all() for leaf in self.graph.leaves):
            for refill in enrichment.REFILLS:
                other = enrichment.refilled(self.graph, refill)
                failure = self._still_fails(other) if is_sound(other) else None
                if failure and failure.symptom == WRONG_VALUES and not _is_slight(failure):
                    self.graph, self.failure = other, failure
                    return

    def _decompose(self) -> bool:
        """Move to a part of a composite op, where that part alone fails."""
        graph, failure = self.graph, self.failure
        if len(graph.nodes) > 2 or self._has_decomposed:
            return False
        self._has_decomposed = True
        for candidate in decomposition.decomposed(graph):
            if self._attempt(candidate):
                with contextlib.suppress(_BudgetSpentError):
                    self._locate()
                    self._remove_nodes()
                computed = [list(map(computed_by, one.nodes)) for one in (graph, self.graph)]
                if len(self.graph.nodes) <= len(graph.nodes) and computed[0] != computed[1]:
                    self._spent.clear()
                    return True
                self.graph, self.failure = graph, failure
        return False

    def _drop_features(self) -> None:
        for _ in self.graph.features:
            index = self.failure.detail.get("round", 0)
            fewer = _until_rejected(feature_edits.with_fewer_features, self.graph, index)
            if not any(map(self._attempt, fewer)):
                break

    def _reduce_rounds(self) -> None:
        indices = sorted(set(self.graph.rounds))
        if DYNAMIC in self.graph.features:  # with one round, no axis would be symbolic
            any(self._attempt(edits.two_rounds(self.graph, index)) for index in indices[1:])
        elif len(indices) > 1:
            suspects = [self.failure.detail["round"]] if "round" in self.failure.detail else indices
            if not any(self._attempt(edits.one_round(self.graph, index)) for index in suspects):
                any(self._attempt(edits.two_rounds(self.graph, index)) for index in indices[1:])

    def _locate(self) -> None:
        """Go straight to the first wrong node, where a mismatch tells which that is."""
        if self.failure.kind != "mismatch" or len(self.graph.nodes) < 2:
            return
        graph, failure = self.graph, self.failure
        if self._attempt(edits.exposed(graph), follow=True):
            wrong = self._wrong_value()
            guilty = [p for p, node in enumerate(self.graph.nodes) if wrong in node.results]
            if guilty:
                alone = replace(edits.keeping(self.graph, guilty), outputs=(wrong,))
                if self._attempt(alone, follow=True) or self._observe_only(wrong):
                    return
            self.graph, self.failure = graph, failure
        self._observe_only(self._wrong_value())

    def _isolate_a_size(self) -> None:
        """A size is no node, so a wrong one would seem to be a bug of each op that it feeds."""
        if self.failure.kind == "mismatch":
            for pair in feature_edits.sizes_alone(self.graph):
                alone, control = map(self._pruned, pair)
                if (
                    not is_sound(alone)
                    or not self._still_fails(alone)
                    or self._still_fails(control)
                ):
                    continue
                # Asked again, since a control also seems to pass once the budget is spent.
                if failure := self._still_fails(alone):
                    self.graph, self.failure = alone, failure
                    return

    def _remove_nodes(self) -> None:
        """Runs of nodes, from halves down to single ones."""
        size = len(self.graph.nodes)
        while size:
            size = (min(size, len(self.graph.nodes)) + 1) // 2
            end = len(self.graph.nodes)
            while end > 0:
                nodes, start = self.graph.nodes, max(end - size, 0)
                label = (tuple(node.results for node in nodes[start:end]), min(len(nodes), 4))
                if label not in self._spent:
                    self._spent.add(label)
                    kept = {*range(start), *range(end, len(nodes))}
                    with contextlib.suppress(*aten.REJECTIONS):
                        self._attempt(edits.keeping(self.graph, kept), follow=True)
                end = start
            size = size if size > 1 else 0

    def _wrong_value(self) -> str:
        number = self.failure.detail.get("output")
        return "" if number is None else self.graph.outputs[number]

    def _observe_only(self, name: str) -> bool:
        only = edits.without_dead_nodes(replace(self.graph, outputs=(name,)))
        return bool(name and self._attempt(only, follow=True))

    def _fewer_pinned(self, graph: Graph) -> Iterator[Edit]:
        unused = edits.unused_leaves(graph)
        groups = [unused, unused[: len(unused) // 2], unused[len(unused) // 2 :]]
        groups += [[name] for name in unused[:8]]
        for group in dict.fromkeys(map(tuple, filter(None, groups))):
            yield group, edits.without_leaves(graph, group)

    def _smaller_shapes(self, graph: Graph) -> Iterator[Edit]:
        focus: shape_edits.Focus = ()
        detail, types = self.failure.detail, output_types(graph)
        if types and "elements" in detail and "output" in detail and DYNAMIC not in graph.features:
            shape = types[detail["output"]][1]
            place = np.unravel_index(detail["elements"][0]["index"], shape)
            focus = list(zip(shape, map(int, place), strict=True))
        return shape_edits.smaller_shapes(graph, focus, self._values_matter)

    def _run(self, *passes: Pass, follow: bool = False) -> None:
        for step in passes:
            while self._advance(step, follow):
                pass

    def _advance(self, step: Pass, follow: bool) -> bool:
        name = step.__name__
        # An edit that cannot even be built, on an op that nobody foresaw, ends its pass.
        for label, candidate in _until_rejected(step, self.graph):
            if (name, label) not in self._spent:
                outcome = self._attempt(candidate, follow=follow)
                if outcome:
                    return True
                if outcome is not None:
                    self._spent.add((name, label))
        return False

    def _attempt(
        self, candidate: Graph, *, follow: bool = False, prune: bool = True
    ) -> bool | None:
        """Move to `candidate` if it fails alike. None where the target was not asked.

        With `follow`, it may show the same mismatch in another way.
        """
        candidate = self._pruned(candidate) if prune else candidate
        self._misses += 1
        # The engine remembers that the graph fails, so this costs no call of the target.
        is_due = self._misses % _MISSES_PER_BUDGET_CHECK == 0
        if is_due and self._still_fails(self.graph) is None:
            raise _BudgetSpentError
        if candidate in self._visited:
            return None
        if not is_sound(candidate, may_be_undefined=self._may_be_undefined):
            return None
        failure = self._still_fails(candidate)
        if failure is None or not self._is_alike(failure, follow):
            return False
        if self._slides(candidate, failure):
            return False
        self.graph, self.failure, self._misses = candidate, failure, 0
        self._visited.append(candidate)
        return True

    def _pruned(self, graph: Graph) -> Graph:
        return edits.without_leaves(graph, set(edits.unused_leaves(graph)) - self._pinned)

    def _is_alike(self, failure: Failure, follow: bool) -> bool:
        # Of all mismatches, only a malformed tensor can have made a later op raise.
        if follow and (self.failure.kind == "mismatch" or failure.symptom in _MALFORMED):
            return True
        if failure.symptom == WRONG_VALUES and self.failure.symptom in (NON_FINITE, WRONG_INPUT):
            return True
        return failure.is_like(self.failure)

    def _is_known(self) -> bool:
        is_small = len(self.graph.nodes) <= _RECOGNISED_UP_TO
        return is_small and self._known.explains(self.graph, self.failure)

    def _slides(self, candidate: Graph, failure: Failure) -> bool:
        """Whether an edit leaves the bug at hand for one of another manner, or for a known one.

        Taking nodes away, or spelling one out, makes no bug that was not there.
        """
        if len(candidate.nodes) != len(self.graph.nodes):
            return False
        if not follows(failure.detail.get("manners", ()), self.failure.evident_laws):
            return True
        if len(candidate.nodes) > _RECOGNISED_UP_TO:
            return False
        was_gross = self.failure.symptom == WRONG_VALUES and not _is_slight(self.failure)
        if was_gross and _is_slight(failure):
            return True
        resembles = self._known.resembles
        return resembles(candidate, failure) and not resembles(self.graph, self.failure)


def _is_slight(failure: Failure) -> bool:
    return SLIGHT in failure.detail.get("manners", ())


def _until_rejected(edits_of: Callable[..., Iterable[T]], *arguments: object) -> Iterator[T]:
    with contextlib.suppress(*aten.REJECTIONS):
        yield from edits_of(*arguments)
