import pytest
from msgspec.structs import replace

from parityfuzz.campaign.events import ignore
from parityfuzz.campaign.target_findings import TargetFindings
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.store.corpus import Corpus
from tests.reports.test_reports import entry

ERROR = Failure("error", "run", "TypeError: no", Severity.ERROR, "TypeError: no\n(in f, a.py)")
IN_CLAMP = replace(ERROR, message="TypeError: no\n(in _clamp_eval, a.py)")
WRONG = Failure("mismatch", "run", "wrong", Severity.WRONG_RESULT, expected="1", seen="2")


def found(name, failure, ops=("clamp",)):
    return entry(name, failure.severity, target="echo", failure=failure, ops=ops)


@pytest.mark.parametrize(
    ("first", "second", "entries"),
    [
        (ERROR, found("max", ERROR), 1),
        (ERROR, found("max", replace(ERROR, message="TypeError: no\n(in g, a.py)")), 2),
        (ERROR, found("max", ERROR, ops=("pad",)), 2),
        (IN_CLAMP, found("max", IN_CLAMP, ops=("hardtanh",)), 1),
        (WRONG, found("max", WRONG), 1),
        (WRONG, found("max", replace(WRONG, seen="3")), 2),
    ],
)
def test_the_same_failure_of_the_same_ops_is_one_entry_whose_triggers_all_steer(
    tmp_path, first, second, entries
):
    corpus = Corpus(tmp_path)
    stored = TargetFindings(corpus, "echo", ignore)
    stored.add(found("min", first))
    stored.add(second)
    assert len(corpus.findings()) == entries
    assert {cause.trigger for cause in stored.causes} == {("min",), ("max",)}


@pytest.mark.parametrize(("edge", "entries"), [("edge: t>slice", 1), ("edge: t>pad", 2)])
def test_a_wrong_result_of_one_pair_of_ops_is_one_entry(tmp_path, edge, entries):
    corpus = Corpus(tmp_path)
    corpus.record(replace(found("min", WRONG), facts=("min", "edge: t>slice")))
    corpus.record(replace(found("max", replace(WRONG, seen="3")), facts=("max", edge)))
    assert len(corpus.findings()) == entries


@pytest.mark.parametrize(("symptom", "entries"), [("TypeError: no", 2), ("TypeError in f", 4)])
def test_one_message_gets_two_entries_at_most(tmp_path, symptom, entries):
    corpus = Corpus(tmp_path)
    for op in ("pad", "sum", "to", "full"):
        corpus.record(found(op, replace(ERROR, symptom=symptom), ops=(op,)))
    assert len(corpus.findings()) == entries
