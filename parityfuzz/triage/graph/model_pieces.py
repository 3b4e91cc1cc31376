"""Where a trigger holds in exported models, and the pieces of them that can show its bug."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import OP_FACT
from parityfuzz.cases.graph import Graph, Leaf
from parityfuzz.families.graph.editing import edits
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops import aten
from parityfuzz.ops.facts import SEVERAL_OPS, topic
from parityfuzz.ops.situations import DEPTH, split
from parityfuzz.ops.table import computation
from parityfuzz.store.witness import Witness
from parityfuzz.strategies.graph.architectures.index import Architecture, Index, Operand, shipped
from parityfuzz.strategies.graph.seeds.resizing import SIZES
from parityfuzz.triage.graph.growth import read_on
from parityfuzz.triage.graph.sites import holds
from parityfuzz.triage.trials import without_options

_CALLED_AGAIN = "rounds: several"
# True of any model, or of some of its pieces. Only a piece can tell.
_OF_A_PIECE = (SEVERAL_OPS, _CALLED_AGAIN, "outputs: several", "ops: over 8", "ops: over 16")
_BY_CHANCE = ("size", "values")  # of a tiny model with random weights
_SPARE_CALLS, _MOST_READERS, _STEPS_TO_FLOATS = 4, 6, 8


@dataclass(eq=False)
class Match:
    """Calls that have a trigger. They differ between the `models` only in their sizes."""

    architecture: Architecture
    positions: Collection[int]
    witness: Witness
    likeness: tuple[int, int]  # how many ops, as they are spelled, and facts the witness has too
    models: set[str] = field(default_factory=set)

    @functools.cached_property
    def part(self) -> Graph | None:
        """The smallest piece that has the trigger, with values drawn for it."""
        trigger = without_options(self.witness.trigger)
        for is_wider in (False, True):
            with contextlib.suppress(*aten.REJECTIONS):  # drawn values need not suit every op
                positions = self._with_neighbours() if is_wider else self.positions
                if holds(piece := self._graph(positions), trigger) and is_sound(piece):
                    return piece
        return None

    def in_place(self, *, alone_too: bool) -> Iterator[Graph]:
        """With its neighbours, and perhaps then without. A model's inner values stay inside.

        Many bugs need a value to be an input or an output, which only the cutting has made it.
        """
        for positions in (self._with_neighbours(), *[self.positions] * alone_too):
            kept, newest = set(positions), set(positions)
            for _ in range(_STEPS_TO_FLOATS):
                before = map(self.architecture.producers_of_exact_operands, newest)
                newest = self._runnable(set[int]().union(*before)) - kept
                kept |= newest
            with contextlib.suppress(*aten.REJECTIONS):
                if is_sound(piece := self._graph(kept, is_read_on=True)):
                    yield piece

    def _with_neighbours(self) -> set[int]:
        model, own = self.architecture, self.positions
        readers = model.readers(own)[: len(own) + _MOST_READERS]
        return self._runnable({*own, *model.producers(own), *readers})

    def _runnable(self, positions: set[int]) -> set[int]:
        return {at for at in positions if self.architecture.call(at).is_usable}

    def _graph(self, positions: Collection[int], *, is_read_on: bool = False) -> Graph:
        nodes, operands, outputs, handed_on = self.architecture.cut(positions)
        reruns = _CALLED_AGAIN in self.witness.trigger
        leaves = (_leaf(*one, seed, reruns) for seed, one in enumerate(operands.items()))
        options = self.witness.stored_case.get("options", {})
        graph = Graph(tuple(leaves), nodes, outputs, options=options)
        return edits.renumbered(read_on(graph, handed_on) if is_read_on else graph)


def _leaf(name: str, operand: Operand, seed: int, reruns: bool) -> Leaf:
    blank = operand.blank
    first, second = (Array.of(blank.filled(97 * seed + n).reshape(blank.shape)) for n in (0, 41))
    if blank.is_const:
        return Leaf(name, first, "parameter" if operand.is_parameter else "buffer")
    return Leaf(name, first, reruns=(second,) * reruns)


class Matcher:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._facts = [frozenset(map(index.facts.__getitem__, one)) for one in index.fact_sets]
        self._architecture = functools.cache(functools.partial(Architecture, index))
        self._form = functools.cache(self._form_of)

    def matches(self, witnesses: Iterable[Witness], models: Collection[str] = ()) -> list[Match]:
        """In these models, or in all. It runs nothing."""
        return [match for witness in witnesses for match in self._matches(witness, models)]

    def _matches(self, witness: Witness, models: Collection[str]) -> list[Match]:
        wanted: list[set[str]] = [set() for _ in range(DEPTH + 1)]  # by how far back
        for steps, fact in map(split, without_options(witness.trigger).difference(_OF_A_PIECE)):
            wanted[steps].add(fact)
        found: dict[object, Match] = {}
        own_ops = {OP_FACT + computation(name) for name in witness.ops}
        for model, site in self._sites(wanted[0], own_ops, models or self._index.models):
            if positions := self._calls_like(witness, own_ops, wanted, model, site):
                if (form := self._form_at(model, positions)) not in found:
                    spelled = {model.call(at).node.name for at in positions} & {*witness.ops}
                    likeness = len(spelled), len(self._facts_at(model, site) & {*witness.facts})
                    found[form] = Match(model, positions, witness, likeness)
                found[form].models.add(model.name)
        return list(found.values())

    def _sites(
        self, wanted: set[str], own_ops: set[str], models: Collection[str]
    ) -> Iterator[tuple[Architecture, int]]:
        """Where the trigger names no op, those of its witness stand for all."""
        index, names_an_op = self._index, any(fact.startswith(OP_FACT) for fact in wanted)
        fits = [
            facts >= wanted and (names_an_op or not own_ops.isdisjoint(facts))
            for facts in self._facts
        ]
        calls = {number for number, call in enumerate(index.calls) if fits[call.facts]}
        blocks = [any(step[0] in calls for step in block) for block in index.blocks if calls]
        for name in models if calls else ():
            if any(blocks[use[0]] for use in index.models[name]):
                model = self._architecture(name)
                yield from ((model, at) for at, call in enumerate(model.calls) if call in calls)

    def _calls_like(
        self,
        witness: Witness,
        own_ops: set[str],
        wanted: list[set[str]],
        model: Architecture,
        site: int,
    ) -> list[int]:
        """The site, and those before it that the trigger or the witness has. Empty for no match."""
        kept, newest, seen = {site}, {site}, set(self._facts_at(model, site))
        for steps in range(1, len(witness.ops)):
            needed = wanted[steps] if steps <= DEPTH else set()
            telling = own_ops | ({x for x in needed if x.startswith(OP_FACT)} or needed)
            before = {at: self._facts_at(model, at) for at in model.producers(newest)}
            newest = {at for at, facts in before.items() if not telling.isdisjoint(facts)}
            facts = set[str]().union(*map(before.__getitem__, newest))
            if not needed <= facts:
                return []
            if steps > DEPTH and len(kept | newest) > len(witness.ops) + _SPARE_CALLS:
                break
            kept, seen = kept | newest, seen | facts
        is_whole = own_ops <= seen or not witness.is_long
        is_real = all(call.is_usable and call.has_real_sizes for call in map(model.call, kept))
        return sorted(kept) if is_whole and is_real else []

    def _facts_at(self, model: Architecture, position: int) -> frozenset[str]:
        return self._facts[model.call(position).facts]

    def _form_at(self, model: Architecture, positions: list[int]) -> object:
        values: dict[int, int] = {}
        return tuple(
            (
                self._form(model.calls[at]),
                *(values.setdefault(value, len(values)) for value in model.reads[at]),
                *sorted(positions.index(one) for one in model.producers([at]) if one in positions),
            )
            for at in positions
        )

    def _form_of(self, number: int) -> object:
        """All of a call but its sizes, its values, and floats within their class."""
        call = self._index.calls[number]
        shapes = (self._index.operands[one].blank.shape for one in call.operands)
        args = call.node.args.items()
        return (
            call.node.op,
            tuple(x for x in args if x[0] not in SIZES and not isinstance(x[1], float)),
            frozenset(fact for fact in self._facts[call.facts] if topic(fact) not in _BY_CHANCE),
            tuple(tuple(size == 1 for size in shape) for shape in shapes),
        )


@functools.cache
def shipped_matcher() -> Matcher:
    return Matcher(shipped())
