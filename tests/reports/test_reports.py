import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from parityfuzz.campaign.history import Coverage
from parityfuzz.cases.trace import Place
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.reports import text
from parityfuzz.reports.html import html_report
from parityfuzz.reports.junit import junit_report
from parityfuzz.reports.markdown import bug_report, job_summary
from parityfuzz.reports.op_table import op_table
from parityfuzz.reports.ranking import ranked
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import FORMAT, Entry, Origin, make_id
from parityfuzz.store.witness import Witness

NAME = "../<script>document.title='run'</script><img src=x> ``` | [a](b) & \x1b[31m\x00 é"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, css_class=None):
        found = [attributes for name, attributes in self.elements if name == tag]
        return [a for a in found if css_class is None or css_class in a.get("class", "").split()]


def entry(name, severity, **changes):
    detail = {"difference": [".x", "?."]}
    fields = {
        "format": FORMAT,
        "id": make_id([name], name),
        "target": "ggml",
        "family": "graph",
        "state": "open",
        "reduced": True,
        "failure": Failure("mismatch", "run", name, severity, name, name, name, detail),
        "ops": (name,),
        "trigger": (name,),
        "facts": (name,),
        "program": (name,),
        "diagram": (("x0", ()), (name, (0,))),
        "origin": Origin("2026-01-02T03:04:05+00:00"),
        "stored_case": {},
        "files": {"repro.py": f"print({name!r})".encode()},
    }
    fields |= changes
    own = {name: fields.pop(name) for name in Witness.__struct_fields__ if name in fields}
    return Entry(witness=Witness(**own), **fields)


def with_witness(entry, **changes):
    return replace(entry, witness=replace(entry.witness, **changes))


@pytest.fixture
def findings(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    corpus.record(entry("mild", Severity.ERROR, muted="known"))
    corpus.record(entry("gone", Severity.WRONG_RESULT, state="fixed"))
    corpus.record(entry(NAME, Severity.CRASH, target=NAME, link="javascript:alert(1)"))
    corpus.record(entry("worst", Severity.WRONG_RESULT, link="https://a.example/1"))
    return ranked(Corpus(corpus.root).findings())


def check_page(page):
    ids = [details["id"] for details in page.all("details", "finding")]
    assert [name.split("-")[1] for name in ids] == ["worst", "document", "mild", "gone"]
    assert len(page.all("svg", "graph")) == 4
    assert page.all("path", "differs")[0]["d"] == "M1 0h1v1h-1z"
    assert len(page.all("svg", "timeline")) == 1
    assert "Right ggml\xa0(1,200)" in page.text
    assert text.printable(NAME) in page.text
    assert page.all("script") == [{}] and not page.all("img") + page.all("link")
    assert [a["href"] for a in page.all("a") if a["href"][0] != "#"] == ["https://a.example/1"]


def page_of(findings):
    return html_report(findings, [Coverage("ggml", {"neg": 1200}, {"neg": 3})])


def test_the_page_ranks_draws_and_escapes(findings):
    check_page(Page(page_of(findings)))


def test_a_browser_reads_the_page_the_same_way(findings, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs Chromium")
    (tmp_path / "report.html").write_text(page_of(findings))
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", (tmp_path / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert "<title>parityfuzz report</title>" in dom
    check_page(Page(dom))
    assert ">4 of 4</output>" in dom  # its script was allowed to run


def test_the_page_opens_on_an_overview(findings):
    news = {findings[0].entry.id: "new"}
    coverage = Coverage("ggml", {}, {}, ("fold",), ("fuse",), news)
    page = Page(html_report(findings, [coverage]))
    counts = [(a["data-target"], a["data-symptom"]) for a in page.all("a", "exotic")]
    assert counts == [("ggml", "worst"), (text.printable(NAME), "crash")]
    states = [one["data-status"] for one in page.all("details", "finding")]
    assert states == ["new", "known", "muted", "fixed"]
    assert "1 of 2 passes" in page.text


def test_the_page_begins_with_the_news_and_then_the_places_that_architectures_meet():
    def met(name, function, status="known", **changes):
        places = (Place("lib", "lib/ops.py", function, 1),)
        made = entry(name, Severity.ERROR, title=name, places=places, **changes)
        return Finding(made, Path(name), status)

    shown = [met(name, place, models=("bert",)) for name, place in ("Af", "Bg", "Cf")]
    left_out = [met("D", "f"), met("E", "f", models=("bert",), muted="meant")]
    source = html_report([*shown, *left_out, met("F", "h", "new")], [])
    news, places = (Page(part).text.split() for part in source.split("<section")[1:3])
    assert [word for word in news if word in "ABCDEF"] == ["F"]
    assert [word for word in places if word in "fghBCDEF"] == ["f", "C", "g", "B"]


def test_an_op_is_right_only_where_it_was_compared_and_no_finding_holds_it():
    def bug(target, ops, scope, status="known"):
        made = entry("x", Severity.ERROR, target=target, ops=ops, trigger=(scope,), studied=True)
        return Finding(made, Path(target), status)

    findings = [
        bug("sibling", ("log_softmax",), "op: softmax or log_softmax"),
        bug("executorch", ("_softmax",), "op: softmax"),
        bug("pattern", ("softmax", "neg"), "op: neg"),
        bug("mended", ("softmax",), "op: softmax", "fixed"),
        bug("untested", ("neg",), "op: neg"),
    ]
    coverages = [Coverage(x, {"softmax": 7}) for x in ("sibling", "pattern", "mended", "xnnpack")]
    row = op_table(findings, [*coverages, Coverage("refuses", {}, {"softmax": 2})])["softmax"]
    assert (list(row.bugs), list(row.doubtful)) == (
        ["sibling", "executorch"],
        ["xnnpack", "pattern"],
    )
    assert (row.right, row.refused) == ({"mended": 7}, ["refuses"])


def test_a_large_corpus_gives_details_of_the_most_urgent_findings_only(findings, monkeypatch):
    monkeypatch.setattr("parityfuzz.reports.html.IN_FULL", 1)
    page = Page(html_report([findings[0], replace(findings[1], status="new"), findings[2]], []))
    assert (len(page.all("details", "finding")), len(page.all("pre", "repro"))) == (3, 1)
    assert text.show_command(findings[0]) in page.text


def test_an_empty_corpus_has_a_page_too():
    assert "no entries" in html_report([], [])


def test_junit_fails_live_bugs_only(findings):
    root = ElementTree.fromstring(junit_report(findings))
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert text.printable(NAME) in [suite.get("name") for suite in root]


def test_names_stay_text_in_markdown(findings):
    render = MarkdownIt("commonmark").enable("table").render
    summary, report = Page(render(job_summary(findings, {}))), Page(render(bug_report(findings[1])))
    assert len(summary.all("td")) == 4 * 6
    assert [a["href"] for a in summary.all("a")] == ["https://a.example/1"]
    assert len(report.all("pre")) == 4
    for page in summary, report:
        assert text.printable(NAME) in page.text
        assert not page.all("script") + page.all("img")


def test_names_stay_inside_the_corpus_and_come_back_whole(findings, tmp_path):
    assert findings[1].path.resolve().parent.parent == tmp_path / "corpus"
    assert findings[1].entry.program == (NAME,)
    assert "\x1b" not in "".join(text.finding_lines(replace(findings[1], note=NAME)))
