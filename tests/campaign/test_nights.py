"""A change for the worse is reported once, a fix needs proof, and nothing is overwritten."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from parityfuzz.campaign.events import ignore
from parityfuzz.campaign.jobs.messages import Started
from parityfuzz.campaign.summary import Summary
from parityfuzz.campaign.target_queue import TargetQueue
from parityfuzz.cases.verdict import Severity
from parityfuzz.settings import Settings
from parityfuzz.store import corpus as store
from parityfuzz.store.entry import read_entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.targets import TargetInfo, Traits
from tests.conftest import Project
from tests.reports.test_reports import entry as entry_of
from tests.reports.test_reports import with_witness
from tests.test_pytest_plugin import pytest_in

ANT = ("mismatch", "ant")
EDITED = b"# mine\n"


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.plant({"ant": "wrong"})
    assert project.run(cases=32) == 1
    return project.corpus


@pytest.fixture
def found(project, first_night):
    project.plant({"ant": "wrong"})
    shutil.copytree(first_night, project.corpus)
    return project


def night(project, *arguments, cases=8):
    return project.run(*arguments, cases=cases), project.findings


def edit(project, environment=(), **fields):
    file = project.entries[0] / "entry.json"
    data = json.loads(file.read_text()) | fields
    data["environment"].update(environment)
    file.write_text(json.dumps(data))


def test_what_a_killed_run_saved_is_new_in_the_next(project):
    project.plant({"ant": "wrong"})
    run = project.start("run", "echo", "--time", "1h", "--jobs", 1)
    next(line for line in run.stdout if line.startswith("NEW"))
    run.kill()
    run.communicate()
    project.cli("report")
    assert "findings: 1 new" in project.output
    assert night(project, "--max-findings", 1) == (1, [("new", *ANT)])
    assert night(project) == (0, [("known", *ANT)])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_regression_is_repeated_until_a_summary_is_written(found):
    edit(found, state="fixed")
    assert found.run("--markdown", "/dev/full", cases=8) == 2
    assert night(found) == (1, [("regressed", *ANT)])
    assert night(found) == (0, [("known", *ANT)])


def test_a_target_that_refuses_what_it_took_is_reported_once(found):
    found.plant({"ant": "wrong", "bee": "refuse", "cat": "refuse", "dog": "refuse"})
    assert found.run(cases=32) == 2
    assert "cases that passed in the last run: not this" in found.summary["doubts"][0]
    assert found.run(cases=32) == 0


def test_more_refusals_by_chance_are_no_alarm(project):
    project.plant({"bee": "refuse", "cat": "refuse"})
    shares = []
    for seed in 1, 2:
        assert project.run("--seed", seed, cases=16) == 0
        shares.append(project.summary["targets"]["echo"]["unsupported"] / 16)
    assert shares[1] > shares[0] + 0.1


@pytest.mark.parametrize("state", ["open", "fixed"])
def test_an_entry_that_is_now_refused_is_reported_once_and_so_is_its_return(found, state):
    edit(found, state=state)
    found.plant({"ant": "refuse"})
    assert night(found) == (1, [("regressed", *ANT)])
    assert night(found) == (0, [("known", *ANT)])
    assert "findings: 1 known" in found.output
    found.plant({"ant": "wrong"})
    assert night(found) == (1, [("regressed", *ANT)])


def test_replay_and_pytest_do_not_pass_an_entry_that_is_now_refused(found):
    [entry] = found.entries
    other = shutil.copytree(entry, entry.with_name("bee")) / "entry.json"
    other.write_text(other.read_text().replace("ant", "bee").replace('"open"', '"fixed"'))
    found.plant({"ant": "refuse"})
    assert pytest_in(found, entry) == 1
    assert found.cli("replay", "corpus", "--update") == 1
    assert "1 regressed" in found.output
    assert found.cli("replay", "corpus") == 2
    assert pytest_in(found, entry) == 0


def test_a_wrong_value_that_became_a_crash_fails_pytest_until_the_crash_is_known(found):
    [entry] = found.entries
    found.plant({"ant": "abort"})
    assert pytest_in(found, entry) == 1
    assert "now fails in another way" in found.output
    assert (found.cli("replay", entry, "--json", "out"), found.findings[0][0]) == (1, "regressed")
    assert night(found) == (1, [("known", *ANT), ("new", "crash", "ant")])
    assert pytest_in(found, entry) == 0


def test_a_flaky_entry_absorbs_only_failures_of_its_own_ops(project):
    project.plant({"ant": "every third"})
    assert night(project, cases=40) == (2, [("flaky", *ANT)])
    project.plant({"ant": "every third", "bee": "every third"})
    both = [("flaky", *ANT), ("flaky", "mismatch", "bee")]
    assert night(project, cases=40) == (2, both)
    assert night(project, "--seed", 2, cases=40) == (0, both)


def test_a_read_only_corpus_hides_no_regression(tmp_path, monkeypatch):
    def read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    corpus = store.Corpus(tmp_path)
    for name in "ab":
        corpus.record(entry_of(name, Severity.CRASH, state="fixed"))
    monkeypatch.setattr(store, "_write", read_only)
    queue = TargetQueue(TargetInfo("ggml", "graph", ""), Settings(), corpus, ignore)
    for answer in Started(Traits(), (), {}), Replayed("reproduces"), Replayed("reproduces"):
        queue.finish(queue.next_assignment(0), answer)
    queue.close(summary := Summary())
    assert [finding.status for finding in queue.found.findings] == ["regressed"] * 2
    assert ["Read-only" in error for error in summary.errors] == [True] * 2


@pytest.mark.parametrize(
    "seen_with", [{"release": "toy==0.9"}, {"interpreter": "other/python"}, {"converter": "any"}]
)
def test_a_pass_as_installed_does_not_fix_what_was_seen_elsewhere(found, seen_with):
    edit(found, seen_with)
    found.plant({})
    assert night(found) == (0, [("known", *ANT)])
    assert next(iter(seen_with.values())) in found.summary["findings"][0]["note"]


def test_a_pass_under_a_wider_precision_is_no_fix(found):
    found.plant({})
    assert night(found, "--precision", 0.1) == (0, [("known", *ANT)])
    assert found.cli("replay", "corpus", "--update", "--precision", 0.1) == 0
    assert read_entry(*found.entries).state == "open"
    assert night(found, "--timeout", 99) == (0, [("fixed", *ANT)])  # it was no hang


def test_a_regression_on_this_cpu_is_not_fixed_by_the_one_that_it_was_first_seen_on(found):
    edit(found, {"simd": "altivec"}, state="fixed")
    assert night(found) == (1, [("regressed", *ANT)])
    assert read_entry(*found.entries).environment["simd"] != "altivec"


def test_an_update_keeps_an_edited_script(found):
    script = found.entries[0] / "repro.py"
    script.write_bytes(EDITED)
    edit(found, grown=False)
    assert found.cli("replay", "corpus", "--update") == 1
    assert (script.read_bytes(), "was kept" in found.output) == (EDITED, True)
    script.unlink()
    found.cli("replay", "corpus", "--update")
    assert b"ant" in script.read_bytes()


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_users_files_outlast_a_new_case_and_the_entry_itself(tmp_path, is_edited):
    corpus, entry = store.Corpus(tmp_path), entry_of("a", Severity.CRASH)
    path = corpus.record(entry).path
    theirs = {"mine.safetensors": b"tensors", "repro.py": EDITED} if is_edited else {}
    for name, content in theirs.items():
        (path / name).write_bytes(content)
    corpus.rewrite(
        path, replace(with_witness(entry, stored_case={"other": 1}), files={"repro.py": b"new"})
    )
    assert sorted(read_entry(path).files.values()) == sorted([b"new", *theirs.values()])
    corpus.discard(path)
    left = {file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    assert left - {b"new"} == set(theirs.values())
    assert corpus.findings() == []


@pytest.mark.parametrize("damage", ["bytes", "folders", "file"])
def test_a_damaged_cache_costs_nothing_else(found, damage):
    state = found.corpus / ".state"
    for file in {*(state / "echo").iterdir(), state / "echo/replayed"}:
        file.unlink(missing_ok=True)
        file.mkdir() if damage == "folders" else file.write_bytes(b"\x1f\x8b\x08\xff\xfe" * 9)
    if damage == "file":
        shutil.rmtree(state)
        state.touch()
    found.plant({"ant": "wrong", "bee": "wrong"})
    assert night(found, cases=16) == (1, [("known", *ANT), ("new", "mismatch", "bee")])
    assert found.cli("draw", "echo", "--seed", 1, "--index", 0) < 2
