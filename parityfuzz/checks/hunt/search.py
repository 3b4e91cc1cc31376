"""Which pieces of a model to try, to find the few nodes that go wrong."""

import bisect
from collections.abc import Callable, Iterable, Iterator

from parityfuzz.cases.graph import Graph, Node, Ref

Positions = tuple[int, ...]  # in the model's nodes, ascending

_FIRST_WINDOW = 16
_GROWTH = 4


def first_guilty(
    candidates: Iterable[Positions], fails: Callable[[Positions], object]
) -> Positions | None:
    """The earliest few nodes that fail by themselves, of the first candidate that fails."""
    window = next(filter(fails, candidates), None)
    return None if window is None else narrowed(window, fails)


def small_windows(positions: Positions, size: int = _FIRST_WINDOW) -> Iterator[Positions]:
    """They overlap by half, since a fault may need neighbouring nodes."""
    # By place in the model, so that a later hunt meets the pieces that it has already run.
    for start in range(0, max(max(positions, default=0) + 1 - size // 2, 1), size // 2):
        if window := tuple(p for p in positions if start <= p < start + size):
            yield window


def windows(positions: Positions) -> Iterator[Positions]:
    """Ever larger ones, and at last the whole."""
    size = _FIRST_WINDOW
    while size < len(positions):
        yield from small_windows(positions, size)
        size *= _GROWTH
    yield positions


def narrowed(window: Positions, fails: Callable[[Positions], object]) -> Positions:
    lengths = range(1, len(window))
    head = window[: 1 + bisect.bisect_left(lengths, True, key=lambda n: bool(fails(window[:n])))]
    tails = (head[-(2**power) :] for power in range((len(head) - 1).bit_length()))
    guilty = next(filter(fails, tails), head)
    for position in guilty[:-1] if len(guilty) <= 2 * _FIRST_WINDOW else ():
        if fails(fewer := tuple(p for p in guilty if p != position)):
            guilty = fewer
    return guilty


def repeats(model: Graph, guilty: Positions, among: Positions) -> Iterator[Positions]:
    """The other places where the same ops stand alike, as they do in a model's other layers."""
    free, wanted = set(among).difference(guilty), _pattern(model, guilty)
    for start in among:
        moved = tuple(position - guilty[0] + start for position in guilty)
        if free.issuperset(moved) and _pattern(model, moved) == wanted:
            free.difference_update(moved)
            yield moved


def _pattern(model: Graph, positions: Positions) -> list[tuple[str, list[int | None]]]:
    """Each op, with the members that feed it."""
    nodes = [model.nodes[position] for position in positions]
    makers = {name: index for index, node in enumerate(nodes) for name in node.results}
    return [(node.op, [makers.get(name) for name in node.operands()]) for node in nodes]


def attributes(model: Graph, positions: Positions) -> list[dict[str, object]]:
    def of(node: Node) -> dict[str, object]:
        return {
            arg_name: value for arg_name, value in node.args.items() if not isinstance(value, Ref)
        }

    return [of(model.nodes[position]) for position in positions]
