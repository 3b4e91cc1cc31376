"""A server that is forked from a starter behaves as one that was started anew."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from parityfuzz.sandbox.fork_server import TargetError
from parityfuzz.sandbox.launching import launch_of
from parityfuzz.settings import Settings
from parityfuzz.targets import TargetInfo
from tests.campaign.test_faults import wait_until
from tests.sandbox.probe import running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has starters")

SLOW = ("slow",)
IMPORTER = "sys.modules['slow'].IMPORTED_IN"


@pytest.fixture(autouse=True)
def slow(tmp_path, monkeypatch):
    """The module that a starter imports."""
    text = "import os, tempfile; IMPORTED_IN = os.getpid(); tempfile.mkstemp()"
    (tmp_path / "slow.py").write_text(text)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    return tmp_path / "slow.py"


def test_servers_share_an_import_under_the_same_variables_and_nothing_else(tmp_path, monkeypatch):
    own = "LOADED_IN, load('tempfile').gettempdir(), os.getcwd()"
    with running(starts_from=SLOW) as first:
        monkeypatch.chdir(tmp_path)
        with running(starts_from=SLOW) as second:
            assert first(IMPORTER) == second(IMPORTER)
            assert all(a != b for a, b in zip(first(own), second(own), strict=True))
            server = second("LOADED_IN")
        assert not psutil.pid_exists(server)
        assert first("os.write(2, b'a log'), os.pread(2, 9, 0)")[1] == b"a log"
        assert "last words" in first("os.write(2, b'last words'), os.abort()").message
        monkeypatch.setenv("CXX", "another")
        with running(starts_from=SLOW) as third:
            assert first(IMPORTER) != third(IMPORTER)


def test_a_longer_list_of_modules_builds_on_the_shorter(slow):
    slow.with_name("slower.py").write_text(slow.read_text())
    with running(starts_from=(*SLOW, "slower")) as first, running(starts_from=SLOW) as second:
        assert first(IMPORTER) == second(IMPORTER)
        assert first("'slower' in sys.modules")
        assert not second("'slower' in sys.modules")


def test_a_checkout_is_never_served_what_was_imported_without_it(tmp_path):
    info = TargetInfo("any", "graph", "", starts_from=SLOW)
    assert launch_of(info, Settings()).has_a_starter
    assert not launch_of(info, Settings(path=tmp_path)).has_a_starter


@pytest.mark.parametrize(
    ("text", "message"),
    [("import os; os.abort()", "SIGABRT"), ("raise OSError('no libfoo')", "no libfoo")],
)
@pytest.mark.parametrize("modules", [SLOW, ("json", *SLOW), (*SLOW, "json")])
def test_a_failed_import_is_told_and_is_tried_again(slow, text, message, modules):
    slow.write_text(text)
    with pytest.raises(TargetError, match=message), running(starts_from=modules):
        pass
    slow.write_text("")
    with running(starts_from=modules) as run:
        assert run("1") == 1


def test_a_server_s_end_is_told():
    with running(starts_from=SLOW) as run:
        os.kill(run("LOADED_IN"), signal.SIGTERM)
        with pytest.raises(TargetError, match="ended with SIGTERM"):
            run.sandbox.ready()


def test_nothing_outlives_a_killed_process(tmp_path):
    script = f"""
from tests.sandbox.probe import running
with running(starts_from={(*SLOW, "json")}) as run:
    print(run("LOADED_IN"), run({IMPORTER!r}), flush=True)
    input()
"""
    (scratch := tmp_path / "scratch").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes) as owner:
        server, starter = (psutil.Process(int(pid)) for pid in owner.stdout.readline().split())
        owner.kill()
    wait_until(
        lambda: not any(p.is_running() and p.status() != "zombie" for p in (server, starter))
    )
    assert list(scratch.iterdir()) == []
