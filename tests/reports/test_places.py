"""Each report names a finding's place, keeps one place together, and counts a bug once."""

from pathlib import Path

from msgspec.structs import replace

from parityfuzz.campaign.summary import Summary
from parityfuzz.cases.trace import Place
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.reports import text
from parityfuzz.reports.html import html_report
from parityfuzz.reports.json_summary import summary_json
from parityfuzz.reports.junit import junit_report
from parityfuzz.reports.markdown import bug_report, job_summary
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import PassGraphs
from parityfuzz.store.witness import Blame
from parityfuzz.triage.distinct_bugs import distinct_bugs, project_of, release_of
from tests.reports.test_reports import NAME, Page, entry

EYE = Place("lib", "lib/ops.py", "eye", 12)
KERNEL = Place("lib", "", "Conv")


def found(name, *places, target="one", project="lib", status="new", **changes):
    made = entry(name, Severity.ERROR, target=target, studied=True, **changes)
    failure = Failure("error", "convert", "KeyError: dtype", Severity.ERROR)
    blame = Blame("optimizer", project, "fuse")
    witness = replace(made.witness, places=places, blame=blame, failure=failure)
    return Finding(replace(made, witness=witness, title=name), Path(name), status)


def test_every_report_has_the_places():
    finding = found("a", EYE, KERNEL)
    reports = bug_report(finding), junit_report([finding]), Page(html_report([finding], [])).text
    for report in (*reports, "\n".join(text.finding_lines(finding))):
        assert "lib/ops.py:12 in eye" in report and "or Conv in lib" in report
    placed, bare = summary_json(Summary(findings=[finding, found("b")]))["findings"]
    assert bare["places"] == [] and placed["places"] == [
        {"package": "lib", "file": "lib/ops.py", "function": "eye", "line": 12},
        {"package": "lib", "file": None, "function": "Conv", "line": None},
    ]


def test_a_second_entry_of_a_place_stands_under_the_first_and_costs_one_line():
    findings = [found("a", EYE), found("b"), found("c"), found("d", replace(EYE, line=30))]
    lines = list(text.summary_lines(Summary(findings=findings)))
    assert lines[1:5] == [
        "    lib/ops.py:12 in eye",
        "    parityfuzz replay a",
        "    same place: new one: d [exotic error] d",
        "new one: b [exotic error]",
    ]
    assert "new one: c [exotic error]" in lines
    rows = [row.split(" | ")[3:5] for row in job_summary(findings, {}).splitlines()[-4:]]
    assert rows == [["a", "lib/ops.py:12 in eye"], ["d", "the same"], ["b", ""], ["c", ""]]
    shown = Page(html_report(findings, [])).all("details", "finding")
    assert ["same-place" in one["class"] for one in shown] == [False, True, False, False]


def test_a_bug_that_two_targets_reach_counts_once_under_its_most_urgent_status():
    findings = [found("a", EYE, status="known"), found("b", EYE, target="two")]
    assert text.status_line(findings) == "findings: 1 new, in 2 entries"
    assert len(Page(html_report(findings, [])).all("a", "exotic")) == 1
    apart = found("c", EYE), found("d", EYE, target="three", project="other")
    assert list(map(len, distinct_bugs([*findings, *apart]))) == [2, 1, 1]
    assert len(distinct_bugs([findings[0], found("e", KERNEL, target="two")])) == 2
    assert len(distinct_bugs([findings[0], found("a", KERNEL, target="two")])) == 1  # by its title


def test_a_package_has_one_name():
    versions = {"apache-tvm": "1", "python": "3"}
    for project in ("", "tvm"):
        finding = found("a", target="tvm", project=project, versions=versions)
        assert project_of(finding.entry) == "apache-tvm"
    exporter = found("a", project="torch.onnx", versions={"onnx": "1", "torch": "2.1+cpu"}).entry
    assert (project_of(exporter), release_of(exporter)) == ("torch", ("torch", "2.1"))
    runtime = found("a", project="llama.cpp", versions={"llama-cpp-python": "3"}).entry
    assert (project_of(runtime), release_of(runtime)) == ("llama.cpp", ("llama-cpp-python", "3"))
    adapter = found("a", target="torch:a.py:f", project="", versions={"torch": "2"})
    assert project_of(adapter.entry) == "torch:a.py:f"


def test_the_graphs_around_a_pass_are_shown_as_text():
    finding = found("a", pass_graphs=PassGraphs(("y = mul(x)", NAME), ("y = fused(x)",)))
    page = Page(html_report([finding], []))
    assert not page.all("img")
    for report in (bug_report(finding), page.text, "\n".join(text.finding_lines(finding))):
        assert report.index("y = mul(x)") < report.index("y = fused(x)") and "\x1b" not in report
