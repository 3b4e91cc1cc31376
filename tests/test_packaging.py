"""A wheel and a git URL install the same files, which work outside the checkout, unchanged."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ALIGNER_THAT_DOES_NOTHING = "def align(module):\n    pass\n"


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def wheel(folder):
    # From an sdist of a clone, so that it holds only what is committed, and nothing lands in ours.
    assert call("git", "clone", "--quiet", ROOT, folder / "clone")[0] == 0
    status, output = call(sys.executable, "-m", "build", "--no-isolation", folder / "clone")
    assert status == 0, output
    return next((folder / "clone/dist").glob("*.whl"))


def package_files(folder):
    files = (path for path in (folder / "parityfuzz").rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files if path.suffix != ".pyc"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.slow
def test_an_installed_copy_runs_replays_and_reports(tmp_path):
    home, work = tmp_path / "environment", tmp_path / "work"
    venv.create(home)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # The dependencies are borrowed, not the editable install: its .pth file is not followed.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    install = ("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed")
    from_git = ("--no-compile", "--target", tmp_path / "from-git", f"git+{ROOT.as_uri()}")
    for source in [wheel(tmp_path)], from_git:
        status, output = call(home / "bin/python", *install, *source)
        assert status == 0, output
    assert package_files(tmp_path / "from-git") == package_files(packages)
    work.mkdir()
    (work / "mine.py").write_text(ALIGNER_THAT_DOES_NOTHING)
    where = (
        "import parityfuzz.oracles as o, parityfuzz.strategies as s; print(o.__file__, s.__file__)"
    )
    assert call(home / "bin/python", "-c", where, cwd=work)[1].count(str(packages)) == 2
    before = {path: path.stat().st_mtime_ns for path in packages.rglob("*")}

    command = home / "bin/parityfuzz"
    arguments = ("aligner:mine.py:align", "--seed", "1", "--cases", "20", "--max-findings", "1")
    status, output = call(command, "run", *arguments, cwd=work)
    assert status == 1, output
    assert call(command, "replay", "corpus", cwd=work)[0] == 1
    assert call(command, "report", "--html", "report.html", cwd=work)[0] == 0
    status, output = call(command, "report", "--model", "gemma", cwd=tmp_path)
    assert status == 0 and "CONFIRMED" in output
    assert {path: path.stat().st_mtime_ns for path in packages.rglob("*")} == before
