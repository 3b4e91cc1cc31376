"""Whether a finding's cause is stored already."""

from collections.abc import Sequence

from parityfuzz.cases.base import EDGE_FACT
from parityfuzz.engine.entry import Entry

# Two ops can break one check for different reasons. With more, it is the check that is at fault.
_ENTRIES_FOR_ONE_ERROR = 2


def index_of_cause(stored: Sequence[Entry], found: Entry) -> int | None:
    signature = found.failure.signature
    alike = {
        index: entry
        for index, entry in enumerate(stored)
        if entry.state != "fixed" and entry.failure.signature == signature
    }
    for index, entry in alike.items():
        # A flaky failure's trigger cannot be found, so its symptom must do.
        if found.state == "flaky" or entry.cause.explains(found.failure, found.facts):
            return index
    same = [index for index, entry in alike.items() if _fail_the_same_way(entry, found)]
    twins = [index for index in same if found.ops and set(stored[index].ops) == set(found.ops)]
    if found.failure.kind == "mismatch" and found.reduced and (edges := _edges(found)):
        twins += [index for index, entry in alike.items() if _edges(entry) == edges]
    has_words = found.failure.kind == "error" and ": " in found.failure.symptom
    if has_words and len(same) >= _ENTRIES_FOR_ONE_ERROR:
        twins += same
    return next(iter(twins), None)


def _edges(entry: Entry) -> set[str]:
    """Ops that go wrong only together seldom do so for two reasons."""
    return {fact for fact in entry.facts if entry.reduced and fact.startswith(EDGE_FACT)}


def _fail_the_same_way(first: Entry, second: Entry) -> bool:
    one, other = first.failure, second.failure
    if not (first.reduced and second.reduced):
        return False
    if one.kind == "error":  # its last line names the function that raised it
        return one.message.rpartition("\n")[2] == other.message.rpartition("\n")[2]
    is_same_result = (one.expected, one.seen) == (other.expected, other.seen)
    return one.kind == "mismatch" and bool(one.seen) and is_same_result
