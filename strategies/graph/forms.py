"""The forms in which a graph calls its ops: what a converter may have a branch for."""

import math
from collections.abc import Collection, Iterator, Sequence

from parityfuzz.cases.graph import Argument, Graph, Ref, Size, TorchConstant
from parityfuzz.cases.plan import name_of
from parityfuzz.ops import aten
from parityfuzz.ops.aten import Values


def forms(graph: Graph, rounds: Sequence[Values]) -> set[tuple[str, str]]:
    """Each with its op's name, such as ("linear", "linear.default weight: rank 1")."""
    found, folded = set[tuple[str, str]](), {leaf.id for leaf in graph.consts}
    settings = [f"{name}={value}" for name, value in graph.options.items()]
    for node in graph.nodes:
        kinds = [name_of(graph.features), *settings]
        if not node.branches:
            defaults = aten.defaults(node.op)
            given = (key for key, one in node.args.items() if not _is_default(one, defaults, key))
            kinds.append(" ".join(sorted(given)))
        for key, argument in node.args.items():
            kinds += (f"{key}: {kind}" for kind in _kinds(argument, rounds, folded))
        if folded.issuperset(node.needs()):
            folded.update(node.results)
            kinds.append("folded")
        found.update((node.name, f"{node.op} {kind}") for kind in kinds)
    return found


def _is_default(argument: Argument, defaults: dict[str, object], key: str) -> bool:
    spelled = list(argument) if isinstance(argument, tuple) else argument
    return key in defaults and spelled == defaults[key]


def _kinds(argument: Argument, rounds: Sequence[Values], folded: Collection[str]) -> Iterator[str]:
    if isinstance(argument, tuple):
        places = "".join("-" if atom is None else "x" for atom in argument[:4])
        yield f"[{places}]" + " alike" * (len(set(argument)) == 1)
        for atom in argument:
            yield from _kinds(atom, rounds, folded)
    elif isinstance(argument, Ref):
        tensor, last = rounds[0][argument.id], rounds[-1][argument.id]
        yield f"rank {tensor.ndim}"
        yield f"{tensor.dtype}{' scalar' * (not tensor.ndim)}"
        yield "const" if argument.id in folded else "computed"
        yield f"{min(tensor.numel(), 2)} elements"
        if not tensor.is_contiguous():
            yield "strided"
        if not tensor.isfinite().all():
            yield "not finite"
        sides = enumerate(zip(tensor.shape, last.shape, strict=True), -tensor.ndim)
        yield from (f"axis {axis} varies" for axis, (one, other) in sides if one != other)
    elif isinstance(argument, TorchConstant):
        yield argument.name
    elif isinstance(argument, Size):
        yield "a size"
    elif isinstance(argument, str):  # an equation counts by its signs
        yield argument if argument.isidentifier() else "".join(filter(",.>".count, argument))
    elif argument is None or argument in (-1, 0, 1, 2) or not math.isfinite(argument):
        yield repr(argument)
    else:
        yield f"{'negative' if argument < 0 else 'positive'} {type(argument).__name__}"
