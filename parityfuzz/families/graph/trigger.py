"""Which facts of a reduced graph its failure needs, found by experiment.

A trigger that is too narrow gives one cause many entries. One that is too wide hides other bugs.
Each experiment varies one topic and can only credit facts of that topic, so that a fact which
changes by accident is not taken for the cause.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator

import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import COND, Graph, Node
from parityfuzz.cases.verdict import Failure
from parityfuzz.families.base import StillFails
from parityfuzz.families.graph import variants
from parityfuzz.families.graph.editing import attribute_edits, edits, leaf_edits
from parityfuzz.families.graph.editing.soundness import is_sound, output_types
from parityfuzz.ops import aten
from parityfuzz.ops.facts import AXIS_ARGUMENTS, graph_facts, topic
from parityfuzz.ops.groups import GROUPS
from parityfuzz.ops.table import KINDS, computed_by, groups_of
from parityfuzz.oracles.graph.failures import WRONG_VALUES

# The reducer removes these wherever it can, so those that are left are needed.
_LEFT_BY_THE_REDUCER = ("graph", "leaves", "name", "ops", "outputs", "rounds")
_TRUE_OF_MOST_NODES = {"dtype: floating", "dtype: float32", "values: negative"}
_EXPERIMENTS_UP_TO = 4  # nodes
# Among facts that explain the same experiments, the one that holds for more cases.
_WIDEST_FIRST = (
    *("not float32", "not floating", "floating", "16-bit float", "integer", "narrow integer"),
    *("not finite", "operands differ", "const", "given", "not the last axis", "not the first axis"),
    *("before the last two axes", "several axes", "below min"),
)


def is_telling(failure: Failure) -> bool:
    """Does its symptom carry a message, which tells its cause from most others?"""
    return failure.kind == "error" or (failure.kind == "crash" and ": " in failure.symptom)


class Trigger:
    def __init__(self, graph: Graph, failure: Failure, still_fails: StillFails[Graph]) -> None:
        self._graph, self._failure, self._still_fails = graph, failure, still_fails
        self._facts, self._is_telling = graph_facts(graph), is_telling(failure)
        self._may_be_undefined = not is_sound(graph)

    def find(self) -> frozenset[str]:
        graph = self._graph
        if self._is_cancellation():  # any change that eases it would seem to be a cure
            return frozenset({f"op: {computed_by(graph.nodes[0])}"})
        if node := self._unwritten():  # its surroundings only supply the garbage
            return frozenset({f"op: {computed_by(node)}", "size: empty"})
        needed = {fact for fact in self._facts if topic(fact) in _LEFT_BY_THE_REDUCER}
        needed |= self._facts & {"op writes: in place", "operands: one value twice"}
        if any(leaf.layout.order for leaf in graph.leaves):
            needed |= self._facts & {"layout: not contiguous"}
        if any(leaf.layout.offset for leaf in graph.leaves):
            needed |= self._facts & {"layout: offset"}
        if len(graph.nodes) > _EXPERIMENTS_UP_TO:
            return frozenset(needed | {f"op: {computed_by(node)}" for node in graph.nodes})
        for fact, ordinary in variants.MADE_ORDINARY.items():
            if fact in needed and self._fails(ordinary(graph)):
                needed.remove(fact)
        scopes = [self._scope(position) for position in range(len(graph.nodes))]
        needed |= {f"op: {scope}" for scope in scopes if scope}
        needed |= self._edges(scopes)
        for position, node in enumerate(graph.nodes):
            if node.op != COND and scopes[position] not in ("", *KINDS):
                needed |= self._attributes(position, node)
        for about, make in variants.BY_TOPIC.items():
            needed |= self._explain(about, _guarded(make, graph, self._facts))
        if "role: const" in self._facts:
            needed.add("role: const")
        needed &= self._facts
        # With these alone, steering would turn away from nearly every graph.
        return frozenset() if needed <= _TRUE_OF_MOST_NODES else frozenset(needed)

    def _is_cancellation(self) -> bool:
        """Is it a lone variance that is right around zero, and wrong far from it?"""
        graph = self._graph
        if not variants.is_lone_variance(graph) or self._failure.symptom != WRONG_VALUES:
            return False
        near, far = (variants.spread_around(graph, centre) for centre in (0.0, variants.FAR))
        return self._fails(near) is False and bool(self._fails(far))

    def _unwritten(self) -> Node | None:
        """The node with the wrong values, if it has nothing to read and so may write nothing."""
        graph, detail = self._graph, self._failure.detail
        if "size: empty" not in self._facts or not {"output", "elements"} <= detail.keys():
            return None
        values, wrong = aten.run_eagerly(graph), graph.outputs[detail["output"]]
        for node in graph.nodes:
            sizes = [values[name].numel() for name in node.operands()]
            if wrong in node.results and sizes and not any(sizes):
                return node
        return None

    def _fails(self, variant: Graph, *, other_values: bool = False) -> bool | None:
        """None where the variant is no fair test."""
        variant = edits.without_leaves(
            variant, set(edits.unused_leaves(variant)) - set(edits.unused_leaves(self._graph))
        )
        if variant == self._graph or not self._is_sound(variant):
            return None
        if other_values and self._failure.kind == "mismatch" and len(variant.rounds) == 1:
            # One call tries several values, lest the few that are left hide the bug by chance.
            rich = _with_other_values(variant)
            if self._is_sound(rich):
                failure = self._still_fails(rich)
                if failure is None or not failure.detail.get("position"):
                    return self._is_alike(failure)
                variant = edits.one_round(rich, failure.detail["round"])
        return self._is_alike(self._still_fails(variant))

    def _is_sound(self, variant: Graph) -> bool:
        return is_sound(variant, may_be_undefined=self._may_be_undefined)

    def _is_alike(self, failure: Failure | None) -> bool:
        return failure is not None and failure.signature == self._failure.signature

    def _scope(self, position: int) -> str:
        """The widest group of ops that all fail in the place of this node. Empty for any op."""
        node = self._graph.nodes[position]
        scope = name = computed_by(node)
        if node.op == COND:
            return scope
        tested = {name}
        for group in groups_of(name):
            if group in KINDS:
                continue
            others = [member for member in GROUPS[group] if member not in tested]
            swaps = [variants.as_op(node, other) for other in others]
            if self._shared_by(position, swaps, 1):
                scope = group
                tested.update(others)
            elif not self._is_telling:
                return scope
        kind = next((group for group in groups_of(name) if group in KINDS), "")
        for group in sorted(KINDS, key=lambda group: group != kind):
            if self._shared_by(position, variants.stand_ins(node, group), 2):
                if self._is_telling and group != kind:
                    return ""
                scope = kind or scope
            elif not self._is_telling:
                return scope
        return scope if self._is_telling else ""

    def _shared_by(self, position: int, nodes: Iterable[Node | None], least: int) -> bool:
        """Do these nodes fail in this place too? At least `least` must be a fair test."""
        swaps = (variants.with_other_node(self._graph, position, n) for n in filter(None, nodes))
        if self._is_telling:  # one other op with the very same message is enough
            return any(map(self._fails, itertools.islice(swaps, 2)))
        failed = 0
        for swap in swaps:
            outcome = self._fails(swap, other_values=least == 1)
            if outcome is False:
                return False
            failed += bool(outcome)
        return failed >= least

    def _edges(self, scopes: list[str]) -> set[str]:
        names: dict[str, str] = {}
        edges = set()
        for node, scope in zip(self._graph.nodes, scopes, strict=True):
            name = scope if scope == computed_by(node) else "*"
            edges |= {f"edge: {names[one]}>{name}" for one in node.operands() if one in names}
            names.update(dict.fromkeys(node.results, name))
        return edges

    def _attributes(self, position: int, node: Node) -> set[str]:
        graph, needed = self._graph, set()
        types = output_types(graph)
        unset = {}
        for arg_name in aten.parameter_names(node.op):
            about = f".{arg_name}"
            if arg_name in AXIS_ARGUMENTS:
                needed |= self._explain(about, variants.other_axes(graph, position, arg_name))
            elif not attribute_edits.does_nothing(node, arg_name):
                if attribute_edits.at_default(node, arg_name):
                    needed.add(f"{about}: given")
                others = list(variants.other_values(graph, position, arg_name))
                needed |= self._explain(about, others)
                if isinstance(word := node.args[arg_name], str) and not any(
                    map(self._fails, others)
                ):
                    needed.add(f"{about}: {word.lower()}")
            else:
                # A flip that changes a shape can hide the bug without touching its cause.
                flips = variants.set_attribute(graph, position, arg_name)
                if flip := next((one for one in flips if output_types(one) == types), None):
                    unset[arg_name] = flip
        if "transpose" in node.name and computed_by(node) == "convolution":
            needed.add(".transposed: given")
        # Spellings such as clamp_min have an attribute less, which is the same as its default.
        if computed_by(node) == "clamp":
            unset |= variants.closed_clamp(graph, position)
        if len(unset) > 1:
            args = {
                arg_name: flip.nodes[position].args[arg_name] for arg_name, flip in unset.items()
            }
            if self._fails(edits.with_node(graph, position, replace(node, args=node.args | args))):
                return needed
        for arg_name, flip in unset.items():
            if self._fails(flip, other_values=True) is False:
                needed.add(f".{arg_name}: default")
        return needed

    def _explain(self, about: str, experiments: Iterable[Graph]) -> set[str]:
        """The fewest facts of one topic that every failing variant has, and no passing one."""
        suspects = {fact for fact in self._facts if topic(fact) == about}
        passing: list[frozenset[str]] = []
        for variant in experiments:
            if not self._is_sound(variant):
                continue
            facts = graph_facts(variant)
            missing = suspects - facts
            # One choice of values can hide a bug by chance, so those are tried twice.
            settled = about != "values" and any(suspects - other == missing for other in passing)
            if not missing or settled:
                continue
            outcome = self._fails(variant, other_values=about != "values")
            if outcome:
                suspects &= facts
            elif outcome is False:
                passing.append(facts)
        chosen = set()
        while passing := [facts for facts in passing if suspects - facts]:
            best = min(suspects, key=lambda f: (sum(f in facts for facts in passing), _width(f), f))
            chosen.add(best)
            passing = [facts for facts in passing if best in facts]
        return chosen


def _width(fact: str) -> int:
    words = fact.partition(": ")[2]
    if words in _WIDEST_FIRST:
        return _WIDEST_FIRST.index(words) - len(_WIDEST_FIRST)
    number = words.rpartition(" ")[2]
    return int(number) if number.isdigit() else 0


def _guarded(
    make: Callable[[Graph, frozenset[str]], Iterable[Graph]], graph: Graph, facts: frozenset[str]
) -> Iterator[Graph]:
    with contextlib.suppress(*aten.REJECTIONS):
        yield from make(graph, facts)


def _with_other_values(graph: Graph) -> Graph:
    generator = torch.Generator().manual_seed(0)
    leaves = []
    for leaf in filter(leaf_edits.is_floating, graph.inputs):
        tensor = leaf.value.torch()
        normal = torch.randn(tensor.shape, generator=generator).to(tensor.dtype)
        reruns = (-tensor, tensor * 9, torch.where(tensor.isfinite(), normal, tensor))
        leaves.append(replace(leaf, reruns=tuple(map(Array.of, reruns))))
    return edits.with_leaves(graph, leaves)
