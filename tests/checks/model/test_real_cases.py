"""Small models with real bugs, and right ones, on their real targets."""

import contextlib
import functools
import re
from pathlib import Path

import pytest

from parityfuzz.campaign.events import ignore
from parityfuzz.checks.model import check as checking
from parityfuzz.checks.model.request import Request
from parityfuzz.reports.check_text import check_json
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from tests.checks.model.test_check import model_file

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SETTINGS = {"timeout": 600, "reduce_time": 5}  # a case that is not fully reduced has a script too


def target_of(path):
    return re.search(r'^TARGET = "(.*)"', path.read_text(), re.MULTILINE)[1]


CASES = sorted(
    (path for name in ("cases", "shipped", "wider") for path in (HERE / name).glob("*.py")),
    key=lambda path: (target_of(path), path),
)


@pytest.fixture(scope="module")
def session_of():
    """The cases of a target follow one another, and share its process."""
    with contextlib.ExitStack() as stack:

        @functools.lru_cache(1)
        def start(target):
            stack.close()
            return stack.enter_context(Session(target, Settings(**SETTINGS)))

        yield start


@pytest.fixture
def check(session_of, monkeypatch, tmp_path):
    def run(path, target):
        session = session_of(target)
        session.end_warm_worker()
        monkeypatch.setattr(checking, "Session", lambda *_: contextlib.nullcontext(session))
        request = Request(path, target, hunt_seconds=1800)
        return checking.check_model(request, Settings(corpus=tmp_path, **SETTINGS), ignore)

    return run


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_real_case_gets_its_verdict_and_its_reproducer_fails(path, check, session_of):
    summary = check(path, target_of(path))
    is_right = path.stem.startswith("right_") or path.stem == "half_overflow"
    assert summary.exit_status == (0 if is_right else 1), summary.verdict
    findings = check_json(summary)["findings"]
    assert bool(findings) != is_right
    for finding in findings:
        files = {one.name: one.read_bytes() for one in Path(finding["repro"]).parent.iterdir()}
        assert b"import parityfuzz" not in files["repro.py"]
        ending = session_of(target_of(path)).run_script(files)
        assert ending is not None
        if finding["kind"] == "mismatch" and hasattr(ending, "symptom"):
            assert "AssertionError" in ending.symptom, ending.message


@pytest.mark.parametrize("target", ["onnxruntime", "aot-eager"])
def test_a_returned_number_is_right(check, target):
    summary = check(HERE / "awkward" / "returns_number.py", target)
    assert (summary.exit_status, len(summary.outputs)) == (0, 2), summary.verdict


@pytest.mark.parametrize(
    ("body", "rest", "words"),
    [
        ("x.sin()", "", "frontend=export, precision=float32; again with frontend=trace;"),
        ("1 / 0 if torch.jit.is_tracing() else x.sin()", "", "torch.jit.trace rejects it"),
        ("x.sin()", "def dynamic_shapes(): return ({0: torch.export.Dim('n', max=9)},)", "not run"),
    ],
)
def test_core_ml_says_which_front_ends_ran(check, tmp_path, body, rest, words):
    path = model_file(tmp_path, body, more=rest)
    summary = check(path, "coreml")
    assert summary.exit_status == 0, summary.verdict
    assert words in " ".join([summary.verdict, *summary.notices]), summary.verdict
