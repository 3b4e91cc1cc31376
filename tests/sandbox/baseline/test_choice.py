from pathlib import Path

import pytest

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.baseline import choice
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import find_target

PATH, PYTHON = Path("checkout"), Path("venv")


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ("installed", ("coreml", None, None, None)),
        ("8.3.0", ("coreml", None, PYTHON, "8.3.0")),
        ("torch==2.7", ("coreml", None, PYTHON, "torch==2.7")),
        ("onnxruntime", ("onnxruntime", PATH, PYTHON, None)),
    ],
)
def test_what_the_baseline_keeps_of_the_targets_environment(monkeypatch, baseline, expected):
    monkeypatch.setattr(
        choice, "require_installed", lambda t, _: find_target(t) if isinstance(t, str) else t
    )
    settings = Settings(baseline=baseline, path=PATH, python=PYTHON, release="9.0")
    info, theirs = choice.choose_baseline(find_target("coreml"), settings)
    assert (info.name, theirs.path, theirs.python, theirs.release) == expected


def test_an_editable_install_of_the_checkout_is_no_baseline():
    choice.require_other_code({"checkout": "abc"}, {"coremltools checkout": "def"})
    with pytest.raises(BadInputError, match="coremltools checkout is the one under test"):
        choice.require_other_code({"checkout": "abc"}, {"coremltools checkout": "abc"})
