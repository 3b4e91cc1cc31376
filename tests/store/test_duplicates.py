import pytest

from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.store.duplicates import index_of_cause
from parityfuzz.store.entry import Entry


def entry(op, failure, *facts, spelling_of=None):
    facts = (f"op: {spelling_of or op}", *facts)
    fields = {"format": 1, "id": op, "target": "t", "family": "graph", "state": "open"}
    fields |= {"reduced": True, "program": (), "stored_case": {}}
    return Entry(**fields, failure=failure, ops=(op,), trigger=facts, facts=facts)


def error(function="check", symptom="ValueError: bad dim"):
    return Failure("error", "compile", symptom, Severity.ERROR, f"bad\n(in {function}, ops.py)")


def wrong(seen):
    return Failure("mismatch", "run", "wrong values", Severity.WRONG_RESULT, "", "[0] = 1", seen)


CLAMP = entry("clamp", error(), ".min: int")


@pytest.mark.parametrize(
    ("stored", "found"),
    [
        ([CLAMP], entry("clamp", error(), ".max: int")),
        ([CLAMP], entry("clip", error(), ".max: int", spelling_of="clamp")),
        ([entry("clamp", error("lower_clamp"))], entry("relu6", error("lower_clamp"))),
        ([CLAMP, entry("add", error())], entry("mul", error())),
        ([entry("gelu", wrong("[0] = 2"), "rank: 1")], entry("gelu", wrong("[0] = 2"), "rank: 2")),
    ],
)
def test_a_twin_has_the_stored_cause(stored, found):
    assert index_of_cause(stored, found) == 0


@pytest.mark.parametrize(
    ("stored", "found"),
    [
        ([CLAMP], entry("clamp", error("another_check"), ".max: int")),
        ([CLAMP], entry("clamp", error(symptom="ValueError: bad rank"), ".min: int")),
        ([CLAMP], entry("add", error())),
        ([entry("gelu", wrong("[0] = 2"), "rank: 1")], entry("gelu", wrong("[0] = 3"), "rank: 2")),
    ],
)
def test_a_mere_likeness_is_another_cause(stored, found):
    assert index_of_cause(stored, found) is None
