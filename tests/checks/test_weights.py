"""`parityfuzz check` on weights, as a process."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

EXPORTS = Path(__file__).with_name("pte")


def check(folder, *arguments, before=""):
    script = f"{before}\nfrom parityfuzz.cli import main\nmain()"
    command = [sys.executable, "-c", script, "check", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        save_file({name: np.ones(2, np.float32)}, tmp_path / f"{name}.safetensors")
    return tmp_path


def test_the_exit_status_of_each_outcome(folder):
    assert check(folder, "a.safetensors", "b.safetensors", "--json", "out.json").returncode == 0
    assert len(json.loads((folder / "out.json").read_text())["files"]) == 2
    assert check(folder, EXPORTS / "other_dim_order/model.pte").returncode == 1
    (folder / "b.safetensors").write_bytes(b"")
    assert check(folder, ".").returncode == 2


def test_what_cannot_go_together_is_refused(folder):
    mixed = check(folder, "a.safetensors", EXPORTS / "portable/model.pte")
    assert (mixed.returncode, "by itself" in mixed.stderr) == (2, True)
    several = check(folder, ".", "--fix", "out.safetensors")
    assert (several.returncode, "one at a time" in several.stderr) == (2, True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_during_the_fix_leaves_no_partial_file(folder, name):
    before = f"""
import os, signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # as in a terminal, whatever started the tests
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda file: signal.raise_signal(signal.{name})
"""
    ran = check(folder, "a.safetensors", "--fix", "out.safetensors", before=before)
    assert sorted(path.name for path in folder.iterdir()) == ["a.safetensors", "b.safetensors"]
    assert (ran.returncode, "interrupted" in ran.stderr) == (2, True)
