import pytest

pytest.importorskip("atheris")


def test_a_guided_run_reduces_what_it_finds_and_keeps_its_inputs(project):
    project.plant({"ant bee": "wrong", "cat dog eel": "segfault"})
    assert project.run("--guided", cases=1000) == 1
    assert project.findings == [
        ("new", "crash", "cat", "dog", "eel"),
        ("new", "mismatch", "ant", "bee"),
    ]
    assert list(project.corpus.glob(".state/echo/guided/*"))


def test_a_target_with_no_code_to_follow_is_refused(project):
    assert project.run("--guided", target="packed") == 2
    assert "no Python code" in project.output


def test_a_case_may_take_seconds(project):
    project.plant({"": "pause"})
    assert project.run("--guided", cases=1) == 0
    assert project.summary["targets"]["echo"]["failed"] == 0
