"""A damaged entry, a full disk or a lost terminal costs no other result."""

import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from tests.campaign.test_faults import wait_until
from tests.conftest import Project

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 900\n"
CONFLICT = "<<<<<<< ours\n{}\n=======\n{}\n>>>>>>> theirs\n"
RUN = ("run", "echo", "--jobs", 1, "--json", "out")


@pytest.fixture(scope="module")
def corpus_with_ant(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.plant({"ant": "wrong"})
    assert project.run(cases=16) == 1
    return project.corpus


@pytest.fixture
def found(project, corpus_with_ant):
    project.plant({"ant": "wrong"})
    shutil.copytree(corpus_with_ant, project.corpus)
    return project


def test_the_rest_of_a_partly_mended_bug_fails_the_run(found):
    found.plant({"ant bee": "wrong"})
    assert found.run() == 1
    assert found.findings == [("regressed", "mismatch", "ant", "bee")]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("case.safetensors", LFS_POINTER, "case.safetensors is a Git LFS pointer"),
        ("case.safetensors", "cut short", "(in case.safetensors)"),
    ],
    ids=["pointer", "cut"],
)
def test_a_damaged_entry_is_named_and_the_other_targets_run(found, file, content, cause):
    [entry] = found.entries
    (entry / file).write_text(content)
    assert found.run("packed", "--markdown", "out.md", cases=16) == 2
    [error] = found.summary["errors"]
    assert entry.name in error
    assert cause in error
    assert cause in (found.root / "out.md").read_text()
    assert [f["target"] for f in found.summary["findings"] if f["status"] == "new"] == ["packed"]
    assert found.cli("replay", "corpus", "--json", "out") == 2
    assert cause in found.output
    assert [finding["target"] for finding in found.summary["findings"]] == ["packed"]


def test_a_report_shows_the_damaged_entry_beside_the_others(found):
    [entry] = found.entries
    (shutil.copytree(entry, entry.with_name("copy")) / "entry.json").write_text(CONFLICT)
    assert found.cli("report", "--html", "h", "--junit", "j", "--markdown", "m") == 2
    for report in ((found.root / name).read_text() for name in "hjm"):
        assert entry.name in report
        assert "entry.json holds a merge conflict" in report


def test_a_stray_reproducer_hides_no_entry_but_a_lone_one_is_damage(found):
    [entry] = found.entries
    for folder in found.corpus, entry.parent:
        shutil.copy(entry / "repro.py", folder)
    assert (found.run(cases=16), found.findings) == (0, [("known", "mismatch", "ant")])
    assert found.cli("report") == 0
    assert entry.name in found.output
    (entry / "entry.json").unlink()
    assert found.cli("report") == 2
    assert f"{entry.name} is damaged: it has no entry.json" in found.output


def test_a_target_that_cannot_start_is_in_the_summaries(project):
    project.plant({"start": "unavailable"})
    assert project.run("--markdown", "out.md") == 2
    assert (
        "**Error:** echo cannot start: it has no compiler" in (project.root / "out.md").read_text()
    )
    assert project.summary["errors"] == ["echo cannot start: it has no compiler"]


def test_with_no_byte_free_the_finding_is_still_printed(project):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a full disk of our own needs a mount namespace")
    project.plant({"ant": "wrong"})
    project.corpus.mkdir()
    fill = 'mount -t tmpfs -o size=4k none corpus && head -c 4096 /dev/zero > corpus/x && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", fill, "sh", sys.executable, "-m", "parityfuzz"]
    done = subprocess.run(
        [*command, *map(str, RUN), "--cases", "16", "--seed", "1", "--ops", "20"],
        cwd=project.root,
        env=project.environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "No space left" in done.stderr) == (2, True), done.stderr
    assert "NEW echo: wrong" in done.stdout
    assert [finding["note"] for finding in project.summary["findings"]] == ["it was not saved"]


def test_a_terminal_that_hangs_up_keeps_the_summary(project):
    project.plant({"ant": "wrong"})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "parityfuzz", *map(str, RUN), "--time", "1h"]
    run = subprocess.Popen(
        command, cwd=project.root, env=project.environment, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    while b"NEW" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    run.send_signal(signal.SIGHUP)
    assert (run.wait(60), project.findings) == (1, [("new", "mismatch", "ant")])
    assert project.summary["interrupted"]


def test_under_nohup_a_run_goes_on(project):
    project.plant({"ant": "wrong"})
    run = project.start(
        *RUN, "--cases", 500, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    next(line for line in run.stdout if line.startswith("NEW"))
    run.send_signal(signal.SIGHUP)
    run.communicate()
    assert project.summary["targets"]["echo"]["cases"] == 500


@pytest.mark.parametrize(
    "arguments", [(*RUN, "--cases", 16), ("replay", "corpus", "--json", "out")]
)
def test_a_closed_pipe_keeps_the_summary_and_the_status(found, arguments):
    process = found.start(*arguments)
    process.stdout.close()
    assert process.wait(60) == (arguments[0] == "replay")
    assert found.findings == [("known", "mismatch", "ant")]


def test_an_interrupted_replay_writes_its_summary_and_does_not_pass(found):
    found.plant({"ant": "hang"})
    replay = found.start("replay", "corpus", "--json", "out")
    wait_until(lambda: len(found.processes()) == 5)  # replay, job, server, worker, its child
    replay.send_signal(signal.SIGHUP)
    replay.communicate()
    assert (replay.returncode, found.summary["interrupted"]) == (2, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_does_not_fit_is_an_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "parityfuzz", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "standard output: No space left" in done.stderr) == (2, True)
