"""The meaning of `while_loop` and `scan`, for any kind of value."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from parityfuzz.cases.graph import SCAN, Block, Node

T = TypeVar("T")

MAX_TRIPS = 1024  # an edit can take a loop's counter away


def parts(node: Node, operands: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
    """The operands that the loop carries, those that it takes row by row, and the rest."""
    carried: Any = node.args["carried"] if node.op == SCAN else len(node.results)
    scanned: Any = node.args.get("scanned", 0)
    given, end = list(operands), carried + scanned
    return given[:carried], given[carried:end], given[end:]


def run(
    node: Node,
    operands: Sequence[T],
    run_block: Callable[[Block, list[T]], Sequence[T]],
    holds: Callable[[T], bool] = bool,
    unbind: Callable[[Any], Sequence[Any]] = torch.unbind,
    stack: Callable[[Any], Any] = torch.stack,
) -> list[T]:
    """The loop's results. The last three arguments serve values that are no tensors."""
    carried, scanned, fixed = parts(node, operands)
    body = node.branches[-1]
    if node.op == SCAN:
        count, emitted = len(carried), []
        for rows in zip(*map(unbind, scanned), strict=True):
            results = list(run_block(body, [*carried, *rows, *fixed]))
            carried = results[:count]
            emitted.append(results[count:])
        if not emitted:
            raise ValueError("scan needs at least one row")
        return [*carried, *map(stack, zip(*emitted, strict=True))]
    for trips in range(MAX_TRIPS + 1):
        if not holds(run_block(node.branches[0], carried + fixed)[0]):
            return carried if trips else [unbind(stack([one]))[0] for one in carried]  # copies
        carried = list(run_block(body, carried + fixed))
    raise ValueError(f"while_loop does not end within {MAX_TRIPS:,} trips")
