"""The witnesses of other targets' bugs are tried on a slow one."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from parityfuzz.campaign.batches import Batches
from parityfuzz.campaign.jobs.borrowing import fitted
from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.campaign.jobs.messages import Explored
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Severity, Traits
from parityfuzz.families.graph import FAMILY
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.entry import read_entry
from parityfuzz.targets import TargetInfo
from tests.reports.test_reports import entry as entry_of

CORPUS = Path(__file__).parents[2] / "corpus"
SLOW = Traits(candidates=4, stretch=3)


def bug(target, name, *facts):
    facts = (f"op: {name}", *facts)
    fields = {"trigger": facts, "facts": facts, "stored_case": {"of": f"{target} {facts[-1]}"}}
    return entry_of(name + target, Severity.ERROR, target=target, studied=True, **fields)


def lent(corpus, known=(), tried=3, traits=SLOW, **settings):
    """In the first batch of a night."""
    batches = Batches(TargetInfo("xnnpack", "graph", ""), traits, {}, Settings(**settings), corpus)
    task = batches.begin(3, 10, known, Counter(), 0)
    batches.note(task, Explored(Plan(), Counts(cases=tried), (), loans_tried=tried))
    batches.save()
    return [loan["of"] for loan in task.loans]


def test_the_witness_that_meets_most_triggers_goes_first_and_each_night_goes_on(tmp_path):
    corpus = Corpus(tmp_path)
    for one in bug("tvm", "div"), bug("iree", "div", "int"), bug("tvm", "pad"), bug("xnnpack", "t"):
        corpus.record(one)
    assert lent(corpus, cases=10) == lent(corpus, op=("t",)) == []
    assert lent(corpus, traits=Traits(stretch=3)) == []
    assert lent(corpus, known=(bug("xnnpack", "div").witness,), tried=0) == ["tvm op: pad"]
    assert lent(corpus, tried=1) == ["iree int", "tvm op: pad", "tvm op: div"]
    assert sorted(lent(corpus)) == ["tvm op: div", "tvm op: pad"]
    assert lent(corpus) == []


def test_what_is_no_bug_of_its_own_target_is_not_lent(tmp_path):
    corpus, of_torch = Corpus(tmp_path), bug("tvm", "linspace")
    failure = replace(of_torch.failure, stage="export")
    corpus.record(replace(of_torch, witness=replace(of_torch.witness, failure=failure)))
    corpus.record(replace(bug("tvm", "sign"), muted="intended"))
    corpus.record(replace(bug("tvm", "full"), missing_feature=True))
    corpus.record(bug("tvm", "pad"))
    assert lent(corpus) == ["tvm op: pad"]


def test_a_loan_gets_further_values_and_one_that_does_not_suit_is_passed_over():
    names = "xnnpack/conv2d-eaf40f39", "xnnpack/gelu-24bc3bd1"  # the first is dynamic
    dynamic, plain = (read_entry(CORPUS / name) for name in names)
    session = SimpleNamespace(family=FAMILY, traits=SLOW, settings=Settings(seed=1))
    loans = [dynamic.stored_case, {"damaged": 1}, plain.stored_case]
    [(position, stored)] = fitted(session, Plan(), 7, loans)
    case = draw_case(FAMILY, SLOW, Plan(loans={7: stored}), 1, 7, Counter())
    assert (position, case.nodes, len(case.inputs[0].reruns)) == (2, plain.case.nodes, 3)
