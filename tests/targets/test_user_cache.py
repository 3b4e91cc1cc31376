import contextlib

import pytest

from parityfuzz.targets.user_cache import kept_between_runs, user_cache


@pytest.fixture
def builds(tmp_path_factory, monkeypatch):
    """Whether a run had to build its file."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(version, fails=False):
        file = tmp_path_factory.mktemp("run") / "work" / "header"
        with contextlib.suppress(KeyError), kept_between_runs(file.parent, "any", version):
            if file.exists():
                assert file.read_text() == version * 9999
                return False
            file.parent.mkdir(exist_ok=True)
            file.write_text("half" if fails else version * 9999)
            if fails:
                raise KeyError
        return True

    return run


def test_only_the_latest_version_is_kept(builds):
    assert [builds(version) for version in "aabba"] == [True, False, True, False, True]


def test_a_failed_build_is_not_kept(builds):
    assert [builds("a", fails=True), builds("a"), builds("a")] == [True, True, False]


def test_a_damaged_or_unwritable_cache_costs_only_time(builds, tmp_path, monkeypatch):
    builds("a")
    [archive] = user_cache().rglob("*.tar")
    archive.write_bytes(archive.read_bytes()[:6000])
    assert [builds("a"), builds("a")] == [True, False]
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert [builds("a"), builds("a")] == [True, True]
