"""`check` names each independent cause once, and passes only a model that is right."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from parityfuzz.campaign.events import ignore
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Round
from parityfuzz.cases.verdict import Traits
from parityfuzz.checks.model import _ModelSummary, check_model, hunt
from parityfuzz.checks.model.conversion import to_graph
from parityfuzz.checks.model.drift import DRIFTS, DriftWatchingFamily
from parityfuzz.ops import aten
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from tests.checks.model import backends

MODEL = Path(backends.__file__)


def check(path, target, corpus):
    settings = Settings(corpus=corpus, timeout=600, reduce_time=600)
    return check_model(path, target, settings, ignore)


def test_each_cause_is_named_once_even_where_a_shown_intermediate_hides_it(tmp_path):
    summary = check(MODEL, f"torch:{MODEL}:two_faults", tmp_path)
    assert summary.exit_status == 1
    assert [(finding.entry.ops, finding.note) for finding in summary.findings] == [
        (("gelu",), "first wrong: gelu in layers.0.act (node 2 of 23); 5 more like it"),
        (("linear", "relu"), "first wrong: linear then relu in forward (node 20 of 23)"),
    ]
    known = Corpus(tmp_path).findings()
    assert [finding.status for finding in known] == ["known", "known"]
    assert _ModelSummary(targets=summary.targets, findings=known).exit_status == 1


def test_a_right_model_passes_on_the_default_target(tmp_path):
    summary = check(MODEL, None, tmp_path)
    assert (summary.exit_status, list(summary.targets), summary.findings) == (0, ["ggml"], [])
    assert summary.targets["ggml"].ops_compared["gelu"] == 6


def test_a_refused_model_gets_every_refused_op(tmp_path):
    summary = check(MODEL, f"torch:{MODEL}:refusing", tmp_path)
    assert summary.exit_status == 2
    assert "refuses the model (ops: cumsum, flip)" in summary.errors[0]
    assert list(tmp_path.iterdir()) == []


def test_a_target_of_another_family_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="aligner runs no models"):
        check(MODEL, "aligner", tmp_path)


@pytest.mark.parametrize("needed", [(0,), (199,), (15, 16), (40, 47), (3, 120)])
def test_the_hunt_finds_nodes_that_fail_only_together(needed):
    guilty = hunt.first_guilty(hunt.windows(tuple(range(200))), set(needed).issubset)
    assert guilty == needed or (set(needed) < set(guilty) and needed[-1] - needed[0] > 32)
    assert guilty[-1] == needed[-1]


def test_an_error_inside_the_tolerance_of_a_deep_model_counts_as_drift():
    class Cancels(torch.nn.Module):
        def forward(self, x):
            return x.sin() + 1000 - 1000

    graph = to_graph(torch.export.export(Cancels(), (torch.ones(2),)))
    right = aten.run_eagerly(graph)[graph.outputs[0]]
    for error, drifts in ((0, 0), (1e-7, 0), (3e-5, 1)):
        verdict = DriftWatchingFamily().judge(graph, [Round(aten.arrays(right + error))], Traits())
        assert (verdict.passed, verdict.counts[DRIFTS]) == (True, drifts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(MODEL.with_name("cases").glob("*.py")), ids=lambda path: path.stem
)
def test_a_known_case_fails_on_its_target_and_so_does_its_reproducer(path, tmp_path):
    summary = check(path, None, tmp_path)
    assert summary.exit_status == 1
    for finding in summary.findings:
        script = finding.path / "repro.py"
        assert "parityfuzz" not in script.read_text()
        run = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
        assert run.returncode != 0
        is_mismatch = finding.entry.failure.kind == "mismatch"
        assert not is_mismatch or "AssertionError" in run.stderr, run.stderr
