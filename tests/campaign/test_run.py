import json
import re
import subprocess
import sys

import pytest

from parityfuzz.campaign.events import ignore
from parityfuzz.campaign.history import History
from parityfuzz.campaign.summary import Summary
from parityfuzz.campaign.target_queue import TargetQueue
from parityfuzz.cases.verdict import Severity
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from parityfuzz.targets import TargetInfo
from tests.reports.test_reports import entry as entry_of


def test_a_sound_target_passes_and_the_summary_names_its_ops(project):
    project.plant({"hen": "refuse"})
    assert project.run() == 0
    echo = project.summary["targets"]["echo"]
    assert echo["cases"] == 100 == echo["compared"] + echo["unsupported"]
    assert (echo["ops_refused"], echo["ops_never_reached"]) == (["hen"], ["yak"])
    assert len(echo["ops_compared"]) == 7
    assert project.entries == []


def test_each_cause_gives_one_reduced_entry(project):
    project.plant({"ant": "wrong", "bee cat": "wrong", "dog": "raise"})
    assert project.run(cases=300) == 1
    assert project.findings == [
        ("new", "error", "dog"),
        ("new", "mismatch", "ant"),
        ("new", "mismatch", "bee", "cat"),
    ]
    assert len(project.entries) == 3
    for finding in project.summary["findings"]:
        assert f"parityfuzz replay {finding['entry'].rstrip('/')}" in project.output
        assert subprocess.run([sys.executable, finding["repro"]], cwd=project.root).returncode == 1


def test_a_finding_is_known_then_fixed_then_regressed(project):
    project.plant({"ant": "wrong"})
    assert project.run() == 1
    assert (project.run(), project.findings) == (0, [("known", "mismatch", "ant")])
    project.plant({})
    assert (project.run(), project.findings) == (0, [("fixed", "mismatch", "ant")])
    project.plant({"ant": "wrong"})
    assert (project.run(), project.findings) == (1, [("regressed", "mismatch", "ant")])
    assert project.run() == 0


def test_a_pass_on_another_cpu_fixes_an_entry_only_on_request(project):
    project.plant({"ant": "wrong"})
    project.run()
    project.move_to_another_cpu(*project.entries)
    project.plant({})
    assert (project.run(), project.findings) == (0, [("known", "mismatch", "ant")])
    assert project.cli("replay", "corpus") == 0
    assert "altivec" in project.output
    project.plant({"ant": "wrong"})
    assert (project.run(), project.findings) == (0, [("known", "mismatch", "ant")])
    project.plant({})
    assert project.cli("replay", "corpus", "--update") == 0
    assert (project.run(), project.findings) == (0, [("fixed", "mismatch", "ant")])


def test_a_known_entry_does_not_hide_another_failure_of_its_op(project):
    project.plant({"ant": "wrong"})
    project.run()
    project.plant({"ant": "segfault"})
    assert project.run() == 1
    assert project.findings == [("known", "mismatch", "ant"), ("new", "crash", "ant")]


def test_a_muted_entry_fails_no_run(project):
    project.plant({"ant": "wrong"})
    project.run()
    [entry] = project.entries
    assert project.cli("mute", entry, "--reason", "upstream's", "--link", "https://a.example") == 0
    project.plant({})
    assert project.cli("replay", entry, "--update") == 0
    project.plant({"ant": "wrong"})
    assert (project.run(), project.findings) == (0, [("regressed", "mismatch", "ant")])
    assert project.cli("unmute", entry) == 0
    assert "muted" not in json.loads((entry / "entry.json").read_text())


def test_replay_says_whether_the_bug_lives_and_changes_nothing(project):
    project.plant({"ant": "wrong"})
    project.run()
    before = project.snapshot()
    assert project.cli("replay", project.entries[0] / "entry.json") == 1
    assert project.cli("replay", "corpus", "--target", "packed") == 1
    project.plant({})
    assert project.cli("replay", "corpus", "--json", "out") == 0
    assert project.findings == [("fixed", "mismatch", "ant")]
    assert project.snapshot() == before


def test_options_are_reduced_and_blamed(project):
    project.plant({"ant": "wrong at level 1", "bee": "raise"})
    project.run()
    ant, bee = (json.loads((entry / "entry.json").read_text()) for entry in project.entries)
    assert (ant["case"]["options"], ant["cured_by"]) == ({"level": 1}, ["level=0"])
    assert "options" not in bee["case"]


def test_a_failing_pack_is_split_and_its_other_cases_still_count(project):
    project.plant({"ant bee": "segfault", "cat": "refuse"})
    assert project.run(target="packed") == 1
    assert project.findings == [("new", "crash", "ant", "bee")]
    assert project.summary["targets"]["packed"]["compared"] > 40


def test_what_only_our_shortcut_shows_is_no_finding(project):
    project.plant({"shortcut": "ant"})
    assert project.run(target="packed", cases=16) == 0
    assert project.summary["targets"]["packed"]["unconfirmed"] > 0
    assert project.entries == []


def test_a_worker_that_a_shortcut_has_spoilt_is_replaced(project):
    project.plant({"first worker": "spoilt"})
    assert project.run(target="packed", cases=400) == 0
    assert project.summary["targets"]["packed"]["failed"] < 200


def test_a_seed_repeats_a_run_and_an_index_gives_its_case_again(project):
    project.plant({"ant bee cat": "wrong"})
    project.run(cases=200)
    first = project.summary
    origin = json.loads((project.entries[0] / "entry.json").read_text())["origin"]
    assert project.cli("draw", "echo", "--seed", 1, "--index", origin["index"]) == 1
    assert {"ant", "bee", "cat"} <= set(project.output.split())
    project.run("--corpus", "other", cases=200)
    assert project.summary["targets"] == first["targets"]
    assert project.summary["findings"][0]["id"] == first["findings"][0]["id"]


def test_max_findings_ends_a_run(project):
    project.plant({"ant": "wrong", "bee": "wrong", "cat": "wrong"})
    assert project.cli("run", "echo", "--time", "1h", "--jobs", 1, "--max-findings", 2) == 1
    assert len(project.entries) == 2


def test_jobs_and_targets_share_the_cases(project):
    project.plant({"ant": "wrong"})
    assert project.run("packed", "--jobs", 2) == 1
    assert [target["cases"] for target in project.summary["targets"].values()] == [100, 100]
    assert len(project.entries) == 2


def test_a_run_that_compared_nothing_does_not_pass(project):
    project.plant({"": "refuse"})
    assert project.run() == 2
    assert "nothing was compared" in project.output
    assert not project.corpus.exists()


@pytest.mark.parametrize(
    ("arguments", "bugs", "message"),
    [
        (["run", "ecko"], {}, "did you mean 'echo'"),
        (["run", "CoreML"], {}, "did you mean 'coreml'"),
        (["run", "backend.py:run"], {}, "did you mean 'torch:backend.py:run'"),
        (["run", "JAX:backend.py"], {}, "did you mean 'jax:backend.py:FUNC'"),
        (["run", "echo", "--memory", "4"], {}, "Did you mean 4G"),
        (["run", "echo", "--precision", "nan"], {}, "not a relative error"),
        (["run", "echo", "absent"], {}, "pip install no-such-package"),
        (["run", "torch:file.py"], {}, "torch:FILE.py:FUNC"),
        (["run", "echo"], {"start": "segfault"}, "cannot start.*SIGSEGV"),
        (["run", "echo"], {"start": "unavailable"}, "no compiler"),
        (["run", "echo", "--time", "soon"], {}, "45s, 10m"),
        (["run", "echo", "--cases", "0"], {}, "--cases"),
        (["run", "echo", "--json", "bugs/out"], {}, "not a folder"),
        (["run", "echo", "--corpus", "bugs"], {}, "is a file"),
        (["run", "echo", "--release=--pre"], {}, "not a version"),
        (["replay", "site"], {}, "holds no entry"),
        (["report"], {}, "no corpus"),
        (["check", "bugs"], {}, r"\.pt2, \.py"),
    ],
)
def test_bad_input_is_named(project, arguments, bugs, message):
    project.plant(bugs)
    assert project.cli(*arguments) == 2
    assert re.search(message, project.output)
    assert not project.corpus.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 3', '"format": 4', "upgrade parityfuzz"),
        ('"format": 3', '"format": ', "is damaged"),
        ('"words": ["bee"]', '"words": [3]', r"is damaged.*words\[0\]"),
        ('"words": ["bee"]', '"words": []', "is damaged: it has no words"),
        ('"words": ["bee"]', '"words": ' + "[" * 99999 + "]" * 99999, "nests deeper"),
        ('"toy:FAMILY"', '"os:system"', "no installed target has its family"),
    ],
    ids=["newer", "cut", "mistyped", "invalid", "nested", "foreign"],
)
def test_a_bad_entry_stops_its_target_and_changes_nothing(project, old, new, message):
    project.plant({"ant": "wrong", "bee": "wrong"})
    project.run(cases=30)
    file = project.entries[1] / "entry.json"
    file.write_text(file.read_text().replace(old, new))
    project.plant({"cat": "wrong"})
    before = project.snapshot()
    for arguments in ["run", "echo"], ["replay", file, "--update"]:
        assert project.cli(*arguments) == 2
        assert re.search(message, project.output)
    assert project.snapshot() == before


@pytest.mark.parametrize("arguments", [["--help"], ["targets"], ["run", "--help"]])
def test_listing_imports_no_framework(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "parityfuzz", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imported
    assert not {"torch", "jax", "numpy", "hypothesis", "coremltools"} & set(imported)


def test_a_failure_left_unreduced_beside_known_causes_waits_for_the_next_run(tmp_path):
    corpus, info = Corpus(tmp_path), TargetInfo("ggml", "graph", "")
    corpus.record(entry_of("known", Severity.CRASH))
    queue = TargetQueue(info, Settings(), corpus, ignore)
    queue.counts.compared = 1
    assert queue.found.add(entry_of("large", Severity.CRASH, reduced=False)).fails_the_run
    queue.close(summary := Summary(targets={"ggml": queue.counts}))
    assert summary.exit_status == 2
    assert [finding.status for finding in queue.found.findings] == ["known"]
    assert len(Corpus(tmp_path).findings()) == 1
    assert [one.failure.symptom for one in History(corpus, "ggml").postponed()] == ["large"]
