"""Which of the exported architectures meet a bug, and which known bugs a user's model meets."""

import contextlib
import io
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.campaign import replaying
from parityfuzz.campaign.jobs.messages import FindModels
from parityfuzz.checks.architectures import exposure
from parityfuzz.checks.architectures.indexing import Indexer
from parityfuzz.checks.architectures.known_bugs import known_bugs
from parityfuzz.families.graph import FAMILY
from parityfuzz.reports import text
from parityfuzz.reports.exposure import exposure_json, exposure_lines
from parityfuzz.reports.ranking import ranked
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus, Finding
from parityfuzz.store.entry import read_entry
from parityfuzz.triage.graph.model_pieces import Matcher, shipped_matcher
from parityfuzz.triage.growing import grown
from parityfuzz.triage.investigation import Investigation
from parityfuzz.triage.models import with_models
from tests.graphs import normal, traced

aten = torch.ops.aten
ADAPTER = """
import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class Bugs(TorchDispatchMode):
    last = None

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, self.last = kwargs or {}, op
        result = op(*args, **kwargs)
        if op is aten.gelu.default and kwargs.get("approximate") == "tanh":
            return result + 1
        return result * 2 if op is aten.tanh.default and args[0].ndim != 2 else result


def run(module, inputs):
    with Bugs() as bugs:
        outputs = module(*inputs)
    return [x + 1 for x in outputs] if bugs.last is aten.rsqrt.default else outputs
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    file = tmp_path_factory.mktemp("adapter") / "system.py"
    file.write_text(ADAPTER)
    with Session(f"torch:{file}:run") as session, pytest.MonkeyPatch.context() as patch:
        patch.setattr(FAMILY, "second_opinion", lambda *_: "")  # it would import JAX
        yield session


def entry_of(session, function, values):
    graph = traced(function, values)
    [failure] = session.fresh_verdict(graph).failures
    return Investigation(session, graph, failure).study(60)


def tanh_gelu(x):
    return aten.gelu.default(x, approximate="tanh")


@pytest.fixture(scope="module")
def gelu(session):
    return entry_of(session, tanh_gelu, normal(4))


def with_trigger(entry, *trigger, cures=()):
    return replace(entry, witness=replace(entry.witness, trigger=trigger, cures=cures))


def test_a_new_finding_gets_the_models_that_have_its_call(session, gelu):
    entry = grown(session, gelu)
    assert "gemma" in entry.models and "bert" not in entry.models
    assert (gelu.models, text.models(gelu)) == (None, "")
    findings = [Finding(one, Path(name), "new") for name, one in (("a", gelu), ("b", entry))]
    assert [finding.entry for finding in ranked(findings)] == [entry, gelu]


def test_a_model_outweighs_an_oddity(session, gelu):
    odd = replace(gelu, reach="exotic", oddities=("a tensor of rank 0",))
    assert with_models(session, odd, ()).reach == "ordinary"


def test_a_trigger_that_is_too_wide_names_no_model_whose_piece_passes(session, gelu):
    wide = with_trigger(gelu, "op: gelu")
    assert any("bert" in match.models for match in shipped_matcher().matches([wide.witness]))
    models = with_models(session, wide, ()).models
    assert "gemma" in models and "bert" not in models


def test_a_piece_that_fails_by_a_sibling_is_no_evidence(session):
    entry = with_trigger(entry_of(session, aten.tanh.default, normal(4)), "op: tanh")
    sibling = with_trigger(entry, "op: tanh", "rank: at least 3").witness
    assert "gpt2" in with_models(session, entry, ()).models
    assert "gpt2" not in with_models(session, entry, [sibling]).models


def test_a_bug_that_only_the_cutting_brings_out_meets_no_model(session):
    entry = entry_of(session, aten.rsqrt.default, normal(4).exp())
    assert any("llama" in match.models for match in shipped_matcher().matches([entry.witness]))
    examined = with_models(session, entry, ())
    assert (examined.models, text.models(examined)) == ((), "none of the exported architectures")


def test_a_bug_that_does_not_show_here_stays_unexamined(session, gelu):
    other = replace(gelu.witness, failure=replace(gelu.failure, symptom="wrong shape"))
    assert with_models(session, replace(gelu, witness=other), ()).models is None


def test_neither_dead_code_nor_a_size_that_only_the_shrinking_made_is_a_match(gelu):
    indexer = Indexer()
    indexer.add("real", traced(tanh_gelu, normal(1, 4)))
    indexer.add("shrunk", traced(tanh_gelu, normal(1, 4)), vouch=lambda path, shape: False)
    indexer.add("dead", traced(lambda x: (tanh_gelu(x), aten.neg.default(x))[1], normal(1, 4)))
    [match] = Matcher(indexer.index()).matches([gelu.witness])
    assert match.models == {"real"}


def test_a_users_model_is_told_what_was_confirmed_and_what_only_matched(session, gelu, monkeypatch):
    monkeypatch.setattr(exposure, "Session", lambda *_: session)
    monkeypatch.setattr(contextlib, "closing", contextlib.nullcontext)
    indexer = Indexer()
    indexer.add("mine", traced(lambda x: aten.sin.default(tanh_gelu(x)), normal(3, 40)))
    subject = exposure.Subject("mine", Matcher(indexer.index()), is_shipped=False)
    bugs = known_bugs([gelu, with_trigger(gelu, "op: sin"), with_trigger(gelu, "op: cos")])

    def seen(targets, seconds):
        [one] = exposure.exposures(subject, bugs, targets, Settings(), seconds)
        confirmed = [x["confirmed"] for x in exposure_json("mine", [one])["findings"]]
        return confirmed, next(exposure_lines(one)).partition(": ")[2]

    confirmed, line = seen([gelu.target], 600)
    assert confirmed == [True] and line.startswith("1 confirmed, 1 matched but not seen to fail")
    assert seen([gelu.target], 0) == ([False, False], "2 only matched (nothing was run)")
    assert "--target does not name it" in seen([], 600)[1]


def test_reach_examines_only_what_lacks_its_models(session, gelu, tmp_path, monkeypatch):
    def ask(job, info, settings, task):
        asked.append(type(task))
        return type(task) is FindModels and with_models(session, task.entry, task.known)

    monkeypatch.setattr(replaying, "ask", ask)
    monkeypatch.setattr(replaying, "JobProcess", io.StringIO)
    folder, asked = Corpus(tmp_path).record(gelu).path, []
    for _ in range(2):
        list(replaying.add_models([folder], Settings(), pytest.fail))
    assert "gemma" in read_entry(folder).models and asked.count(FindModels) == 1


def test_report_needs_no_corpus_for_a_model_type(project):
    assert project.cli("report", "--model", "gemma", "--json", "out") == 0
    assert any(finding["confirmed"] for finding in project.summary["findings"])
    assert "CONFIRMED" in project.output and not project.corpus.exists()
    assert project.cli("report", "--no-run") == 2
