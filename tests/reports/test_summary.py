from collections import Counter
from pathlib import Path

from parityfuzz.campaign.events import Progress
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.reports import text
from parityfuzz.reports.ranking import ranked
from parityfuzz.reports.terminal import TerminalReporter
from parityfuzz.store.corpus import Finding
from tests.reports.test_reports import entry


def new(name, severity=Severity.WRONG_RESULT, **changes):
    return Finding(entry(name, severity, **changes), Path(name), "new")


def test_findings_are_ranked_by_reach_then_harm_then_how_little_they_need():
    values = Failure(
        "mismatch", "run", "wrong values", Severity.WRONG_RESULT, detail={"elements": []}
    )
    plain = {"reach": "ordinary", "studied": True, "trigger": ("role: const",)}
    findings = [
        new("z: any weight", **plain, failure=values),
        new("y: needs alpha", **plain | {"trigger": (".alpha: given",)}, failure=values),
        new("x: last digits", **plain, failure=values, manners=("slight",)),
        new("w: an error", Severity.ERROR, **plain),
        new("v: exotic", failure=values),
        new("u: no bug", **plain, failure=values, missing_feature=True),
    ]
    assert ranked(reversed(findings)) == findings


def test_the_summary_is_a_few_lines_and_the_lists_are_verbose():
    counts = Counts(cases=9, compared=9, ops_compared=Counter(["relu"]), ops_known={"relu", "tan"})
    counts.passes_known, counts.passes_fired = {"fuse", "fold"}, Counter(["fold"])
    findings = [new(f"bug{number}") for number in range(30)]
    summary = Summary(1, {"ggml": counts}, findings, notices=["3 entries were not replayed"])
    short, long = ("\n".join(text.summary_lines(summary, verbose=v)) for v in (False, True))
    assert short.startswith("ggml: 9 cases, 9 compared, 1 of 2 ops, 1 of 2 passes\n")
    assert short.count("parityfuzz replay") == 10 and "and 20 more" in short
    assert "not replayed" in short and "relu" not in short
    assert "ops compared (1): relu" in long and "passes never fired (1): fuse" in long
    assert long.count("parityfuzz replay") == 30


def test_an_op_that_only_shared_a_graph_with_a_refused_one_is_not_refused():
    counts = Counts(ops_compared=Counter(["add"]), ops_known={"add", "relu", "sum", "erf", "tan"})
    counts.note_refusal(["relu", "erf"], named=["erf"])
    counts.note_refusal(["sum", "tan"])
    counts.note_refusal(["add", "tan"])
    assert (counts.never_compared, counts.never_reached) == (["erf", "tan"], ["relu", "sum"])


def test_a_log_says_at_once_what_a_run_without_cases_is_doing(capsys):
    TerminalReporter()(Progress(Summary(targets={"coreml": Counts()}), {"coreml": "starting"}))
    assert capsys.readouterr().out == "[0 s] coreml: starting\n"
