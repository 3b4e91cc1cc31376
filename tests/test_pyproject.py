import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parityfuzz.cases.base import BadInputError
from parityfuzz.pyproject import load_settings, parse_pyproject

TABLE = '[tool.parityfuzz]\ntargets = ["ggml"]\ntime = "1h30m"\nmax-findings = 3\ncorpus = "bügs"\n'
TABLE += 'memory = "2G"\n'
VALUES = {
    "memory": 2048,
    "targets": ("ggml",),
    "time": 5400,
    "max_findings": 3,
    "corpus": Path("bügs"),
}


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.replace("\n", "\r\n").encode(),
        TABLE.replace("max-findings", "max_findings").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert parse_pyproject(content, "pyproject.toml") == VALUES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tagrets = []", "unknown key 'tagrets': did you mean 'targets'"),
        ("jobs = 0", r">= 1.*jobs"),
        ('targets = "ggml"', "array.*targets"),
        ('timeout = "-3s"', "not a positive duration"),
        ("memory = 4", "memory: '4' is 4 MiB.*Did you mean 4G"),
        ("precision = nan", "precision"),
        ("time = = 3", "not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named(line, message):
    with pytest.raises(BadInputError, match=message):
        parse_pyproject(f"[tool.parityfuzz]\n{line}".encode(), "pyproject.toml")


def test_paths_start_at_the_file(tmp_path):
    table = '[tool.parityfuzz]\ntargets = ["torch:a.py:run", "torch:b:run"]\ncorpus = "bugs"'
    (tmp_path / "pyproject.toml").write_text(table)
    loaded = load_settings(tmp_path / "deeper")
    assert loaded.targets == (f"torch:{tmp_path}/a.py:run", "torch:b:run")
    assert loaded.corpus == tmp_path / "bugs"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, len(TABLE)), st.integers(0, 8), st.binary(max_size=8))
def test_any_damage_is_read_or_refused_cleanly(at, length, inserted):
    content = TABLE.encode()
    with contextlib.suppress(BadInputError):
        assert isinstance(
            parse_pyproject(content[:at] + inserted + content[at + length :], "f"), dict
        )
