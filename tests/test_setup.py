"""`make setup`: its venv and its lock file."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def make_venv(folder, python):
    done = subprocess.run(["sh", ROOT / ".ci/venv", python], cwd=folder, capture_output=True)
    return done.returncode, done.stderr.decode()


def test_a_python_that_cannot_work_is_refused_and_its_venv_is_made_again(tmp_path):
    old = tmp_path / ".venv/bin/python"
    old.parent.mkdir(parents=True)
    old.write_text("#!/bin/sh\necho 3.9; exit 1\n")
    old.chmod(0o755)
    status, message = make_venv(tmp_path, old)
    assert (status, old.exists()) == (1, True)
    assert "is 3.9" in message
    assert make_venv(tmp_path, sys.executable)[0] == 0
    assert old.resolve() == Path(sys.executable).resolve()
    (tmp_path / ".venv/kept").touch()
    assert make_venv(tmp_path, "")[0] == make_venv(tmp_path, sys.executable)[0] == 0
    assert (tmp_path / ".venv/kept").exists()


def test_the_lock_pins_all_that_setup_installs_within_its_range_and_names_no_place():
    lines = (ROOT / "requirements.lock").read_text().splitlines()[1:]
    pins = [re.fullmatch(r"([\w.-]+)==([\w.]+)", line).groups() for line in lines]
    locked = {canonicalize_name(name): version for name, version in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    installed = re.search(r"(?m)^EXTRAS := (.*)", (ROOT / "Makefile").read_text())[1].split(",")
    extras = [project["optional-dependencies"][name] for name in ("dev", *installed)]
    for need in map(
        Requirement, [line for needs in [project["dependencies"], *extras] for line in needs]
    ):
        assert "==" not in str(need.specifier)
        assert need.name == "pip" or locked[canonicalize_name(need.name)] in need.specifier
