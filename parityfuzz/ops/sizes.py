"""The sizes of a dynamic graph. An axis is symbolic where its length differs between rounds."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cases.graph import Argument, Graph, Node, Size
from parityfuzz.cases.plan import DYNAMIC

Lengths = tuple[int, ...]  # of one axis, in each round

_FORMULA = re.compile(r"(?!.*\*\s*\*)[n0-9 ()+*/%.-]{1,60}", re.ASCII)


@functools.lru_cache(256)
def compiled_formula(formula: str) -> Callable[[Any], Any]:
    if _FORMULA.fullmatch(formula):
        try:
            # Safe to evaluate: it holds nothing but `n`, digits and arithmetic without powers.
            return eval(f"lambda n: {formula}", {"__builtins__": {}})  # type: ignore[no-any-return]
        except SyntaxError:
            pass
    raise BadInputError(f"{formula[:80]!r} is not arithmetic on the size n")


def value_of(size: Size, tensor: torch.Tensor) -> Any:
    n = tensor.item() if size.axis is None else tensor.shape[size.axis]
    return compiled_formula(size.formula)(n)


def with_numbers(node: Node, values: Mapping[str, torch.Tensor]) -> Node:
    """With each size spelled as the number that it is among `values`."""

    def number(atom: Any) -> Any:
        return value_of(atom, values[atom.of]) if isinstance(atom, Size) else atom

    def numbers(argument: Argument) -> Any:
        return tuple(map(number, argument)) if isinstance(argument, tuple) else number(argument)

    return replace(node, args={name: numbers(argument) for name, argument in node.args.items()})


def symbolic_axes(graph: Graph) -> dict[tuple[str, int], Lengths]:
    """By input and axis. Axes with the same lengths share one symbol."""
    indices = sorted(set(graph.rounds))
    return {
        (leaf.id, axis): lengths
        for leaf in graph.inputs
        for axis, lengths in enumerate(
            zip(*(leaf.in_round(index).shape for index in indices), strict=True)
        )
        if len(set(lengths)) > 1
    }


def dynamic_shapes_source(graph: Graph) -> str:
    """In torch.export's form, as source that needs `Dim`. A range ends at lengths that are run."""
    axes = symbolic_axes(graph)
    dims = {
        lengths: f"Dim('s{number}', min={min(lengths)}, max={max(lengths)})"
        for number, lengths in enumerate(dict.fromkeys(axes.values()))
    }
    each = (
        ", ".join(f"{axis}: {dims[n]}" for (name, axis), n in axes.items() if name == leaf.id)
        for leaf in graph.inputs
    )
    return f"({''.join(f'{{{one}}}, ' if one else 'None, ' for one in each).rstrip()})"


def dynamic_shapes(graph: Graph) -> tuple[Any, ...] | None:
    if DYNAMIC not in graph.features:
        return None
    # Safe to evaluate: the source holds only numbers and names of our own.
    return tuple(eval(dynamic_shapes_source(graph), {"Dim": torch.export.Dim}))
