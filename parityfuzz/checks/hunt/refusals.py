"""Every op of a model that a target refuses."""

import contextlib

from parityfuzz.cases.graph import all_nodes
from parityfuzz.checks.hunt import search
from parityfuzz.checks.hunt.pieces import Pieces
from parityfuzz.checks.hunt.search import Positions
from parityfuzz.checks.model import opaque
from parityfuzz.sandbox.fork_server import OutOfTimeError


def refused_ops(pieces: Pieces) -> list[str]:
    """A refusal names one op at most, so the model is offered again without that one."""
    nodes, left, refused = pieces.model.nodes, pieces.everything, set[str]()
    with contextlib.suppress(OutOfTimeError):
        first = refusal = pieces.trial(left).refusal

        def is_refused(positions: Positions) -> bool:
            return pieces.trial(positions).refusal == first

        while refusal:
            inside = list(all_nodes(tuple(nodes[position] for position in left)))
            names = {opaque.name_of(node) for node in inside if node.name in refusal.ops}
            if not names and refusal == first:
                guilty = search.first_guilty(search.windows(left), is_refused) or ()
                names = {opaque.name_of(nodes[position]) for position in guilty}
            refused |= names
            rest = tuple(
                p for p in left if names.isdisjoint(map(opaque.name_of, all_nodes((nodes[p],))))
            )
            if rest in (left, ()):
                break
            left, refusal = rest, pieces.trial(rest).refusal
    return sorted(refused)
