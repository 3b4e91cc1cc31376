"""A manner says how a result is wrong: "slight", or a law such as "times 2"."""

from collections.abc import Collection

SLIGHT = "slight"  # only the last digits differ
A_FACTOR, AN_OFFSET, REORDERED = "times a constant", "plus a constant", "in another order"
AS_IF = "as if "  # begins a law that names the graph which the target seems to compute


def laws(manners: Collection[str]) -> frozenset[str]:
    return frozenset(manners) - {SLIGHT}


def follows(shown: Collection[str], manners: Collection[str]) -> bool:
    """Whether a failure that has `shown` these could come from a cause with `manners`.

    One law is enough, since a cause's small witness cannot always tell its laws apart.
    """
    if SLIGHT in manners and SLIGHT not in shown:
        return False
    return not laws(manners) or not laws(manners).isdisjoint(shown)
