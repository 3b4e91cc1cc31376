"""Whether a finding's cause is stored already."""

import re
from collections.abc import Sequence

from parityfuzz.cases.base import EDGE_FACT, OP_FACT
from parityfuzz.cases.verdict import Failure
from parityfuzz.store.entry import Entry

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
    twins = [index for index in same if found.ops and _ops(stored[index]) == _ops(found)]
    twins += [index for index in same if _is_raised_by_its_op(stored[index])]
    if found.failure.kind == "mismatch" and found.reduced and (edges := _edges(found)):
        twins += [index for index, entry in alike.items() if _edges(entry) == edges]
    has_words = found.failure.kind == "error" and ": " in found.failure.symptom
    if has_words and len(same) >= _ENTRIES_FOR_ONE_ERROR:
        twins += same
    return next(iter(twins), None)


def _ops(entry: Entry) -> set[str]:
    return {fact for fact in entry.facts if fact.startswith(OP_FACT)} or set(entry.ops)


def _edges(entry: Entry) -> set[str]:
    """Ops that go wrong only together seldom do so for two reasons."""
    return {fact for fact in entry.facts if entry.reduced and fact.startswith(EDGE_FACT)}


def _is_raised_by_its_op(entry: Entry) -> bool:
    """Another op that fails in code named after this one has been decomposed into it."""
    if entry.failure.kind != "error" or len(entry.ops) != 1:
        return False
    return f"_{entry.ops[0]}_" in re.sub(r"\W", "_", _place(entry.failure))


def _place(error: Failure) -> str:
    """The function and the file that raised it."""
    return error.message.rpartition("\n")[2]


def _fail_the_same_way(first: Entry, second: Entry) -> bool:
    one, other = first.failure, second.failure
    if not (first.reduced and second.reduced):
        return False
    if one.kind == "error":
        return _place(one) == _place(other)
    is_same_result = (one.expected, one.seen) == (other.expected, other.seen)
    return one.kind == "mismatch" and bool(one.seen) and is_same_result
