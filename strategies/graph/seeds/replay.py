"""Puts a sketch on a builder, so that a mutant is run, checked and steered like any drawn graph."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from parityfuzz.cases.graph import Node
from parityfuzz.ops import aten
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.seeds.sketch import Blank, Sketch
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import MODERATE, Value

_MAX_ELEMENTS = 1 << 18


@dataclass
class Call:
    """A node that is about to be added. Its operands are values of the builder."""

    op: str
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return self.op.partition(".")[0]

    @property
    def slots(self) -> list[tuple[Any, Any]]:
        """Each operand's holder and key: the arguments, or a list among them."""
        slots: list[tuple[Any, Any]] = []
        for key, argument in self.arguments.items():
            if isinstance(argument, Value):
                slots.append((self.arguments, key))
            elif isinstance(argument, list):
                slots += ((argument, i) for i, x in enumerate(argument) if isinstance(x, Value))
        return slots

    @property
    def operands(self) -> list[Value]:
        return [holder[key] for holder, key in self.slots]

    def add_to(self, g: Builder) -> list[Value]:
        """Only within the domain that the op's own recipe keeps to."""
        need, operands = RECIPES[self.name].need, self.operands
        floats = [x for x in operands if x.floating]
        others = MODERATE._replace(finite=need.domain.finite)
        if not all(x.lies_in(others if i else need.domain) for i, x in enumerate(floats)):
            raise UnfitError
        results = g.call_all(self.op, **self.arguments)
        scalars = (a for a in self.arguments.values() if isinstance(a, float))
        is_finite = all(x.span.finite for x in floats) and all(map(math.isfinite, scalars))
        if any(not y.size or (is_finite and y.floating and not y.span.finite) for y in results):
            raise UnfitError
        return results


# Adds the call with one detail changed, and gives its results. None where it does not apply.
Change = Callable[[Builder, Call], Sequence[Value] | None]


def add_leaf(g: Builder, blank: Blank, *, specials: bool = False) -> Value:
    if blank.dtype not in g.knobs.dtypes or math.prod(blank.shape) > _MAX_ELEMENTS:
        raise UnfitError

    def fill(seed: int) -> values.Numbers:
        numbers = blank.filled(seed)
        if specials:
            values.add_specials(numbers, seed)
        return numbers

    leaf = g.filled(blank.shape, blank.dtype, fill, const=float(blank.is_const))
    g.pool.insert(max(0, len(g.pool) - 1), leaf)
    return leaf


def replay(
    g: Builder,
    sketch: Sketch,
    changes: Mapping[int, Sequence[Change]],
    given: Mapping[str, Value] | None = None,
) -> list[Value]:
    """Its outputs. At each position in `changes`, the first change that applies is made."""
    known = dict(given or {})
    for position, node in enumerate(sketch.nodes):
        for name in node.operands():
            if name not in known:
                known[name] = add_leaf(g, sketch.blanks[name])
        made = (change(g, _call(node, known)) for change in changes.get(position, ()))
        results = next(filter(None, made), None) or _call(node, known).add_to(g)
        known.update(zip(node.results, results, strict=False))
    return [known[name] for name in sketch.outputs]


def _call(node: Node, known: Mapping[str, Value]) -> Call:
    return Call(node.op, {key: aten.from_argument(a, known) for key, a in node.args.items()})
