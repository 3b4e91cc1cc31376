"""Cached environments and bisection, with wheels of the toy target that pip takes from a folder."""

import subprocess
import sys
import tarfile
import zipfile

import pytest

from parityfuzz.campaign.bisection import _boundary
from parityfuzz.sandbox import releases
from parityfuzz.sandbox.environments import Environment
from parityfuzz.sandbox.interpreters import interpreter
from parityfuzz.store.entry import read_entry
from parityfuzz.targets.catalog import Sources, TargetInfo


@pytest.fixture
def publish(project):
    wheels = project.root / "wheels"
    wheels.mkdir()
    project.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}

    def publish(name, version, files, needs=()):
        name = name.replace("-", "_")
        info = f"{name}-{version}.dist-info"
        head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
            wheel.writestr(
                f"{info}/METADATA", "\n".join(head + [f"Requires-Dist: {n}" for n in needs])
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")

    return publish


@pytest.fixture
def published(project, publish):
    """Releases 0.8 to 1.2 of the toy, of which 0.9 to 1.1 have the bug."""
    source = (project.root / "site/toy.py").read_text()
    for version in ("0.8", "0.9", "1.0", "1.1", "1.2"):
        bugs = {"ant": "wrong"} if "0.9" <= version <= "1.1" else {}
        publish("toy", version, {"toy.py": f"{source}\nbugs = lambda: {bugs}\n"})


def test_an_installed_target_is_found_by_later_commands(project, publish):
    publish("no-such-package", "3.0", {"no_such_package.py": ""})
    assert project.cli("install", "absent") == 0
    assert project.run(target="absent", cases=1) == 0
    assert project.summary["targets"]["absent"]["environment"]["no-such-package"] == "3.0"
    project.cli("targets")
    assert "no-such-package 3.0" in project.output


@pytest.mark.slow
def test_a_release_brings_its_dependencies_but_torch_only_if_it_must(project, publish):
    source = (project.root / "site/toy.py").read_text()
    publish("torch", "1.0", {"torch.py": "OLD = True\nclass cuda: is_initialized = bool"})
    publish("tabulate", "0.1", {"tabulate.py": "OLD = True"})
    needs = ["torch==1.0", "tabulate<0.2", "absent; python_version < '3'"]
    publish("toy", "2.0", {"toy.py": f"from tabulate import OLD\n{source}"}, needs)
    publish("toy", "3.0", {"toy.py": f"from torch import OLD\n{source}"}, needs)
    assert project.cli("install", "echo", "--release", "2.0") == 0
    assert "release toy==2.0, without torch==1.0" in project.output
    assert project.cli("install", "echo", "--release", "3.0") == 0
    assert project.output.endswith("release toy==3.0\n")


@pytest.mark.usefixtures("published")
@pytest.mark.slow
def test_a_bug_of_another_release_is_found_replayed_and_bisected(project):
    assert project.run("--release", "1.1", cases=16) == 1
    [entry] = project.entries
    assert read_entry(entry).versions["toy"] == "1.1"
    assert project.cli("replay", entry, "--release", "latest") == 0
    assert "release toy==1.2" in project.output
    assert project.cli("bisect", entry) == 0
    assert "brought by toy 0.9 (0.8 passes)\nfixed in toy 1.2 (1.1 fails)" in project.output
    assert project.cli("replay", entry, "--release", "7.0") == 2
    assert "pip could not get toy==7.0" in project.output


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("x", None),
        ("xxxxx", None),
        ("x.", ("0", "1")),
        ("xxxxxx...", ("5", "6")),
        ("xx?..", ("1", "3")),
        ("x??.", ("0", "3")),
        ("x???", None),
    ],
)
def test_the_boundary_steps_over_releases_that_cannot_run(results, expected):
    versions = [str(index) for index in range(len(results))]
    assert _boundary(versions, lambda v: {"x": True, ".": False}.get(results[int(v)])) == expected


def test_a_release_comes_from_the_users_own_index_with_the_pre_release_that_it_pins(
    project, publish, monkeypatch
):
    """The extra `coreai` has floors above both of these."""
    publish("coreai-core", "1.0.0b2", {})
    publish("coreai-core", "1.0.0b3", {})
    publish("coreai-torch", "0.4.2", {}, ["coreai-core==1.0.0b2"])
    venv = project.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (venv / "pip.conf").write_text(f"[global]\nfind-links = {project.root / 'wheels'}\n")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root / "cache"))
    info = TargetInfo("t", "graph", "", packages=("coreai-torch", "coreai-core"), extra="coreai")
    environment = Environment(interpreter(venv), info, "latest")
    environment.build(lambda: None)
    assert [environment.version_of(name) for name in info.packages] == ["0.4.2", "1.0.0b2"]
    assert Environment(interpreter(venv), info, "coreai-core==latest").release.endswith("b3")


def test_pre_releases_count_until_a_final_release_follows_them(monkeypatch):
    def pip(wanted, *arguments):
        return "Available versions: " + ("2.0b1, 1.0, 1.0rc1" if "--pre" in arguments else "1.0")

    monkeypatch.setattr(releases, "pip", pip)
    info = TargetInfo("t", "graph", "", packages=("listed-once",))
    assert releases.available("listed-once") == ("1.0", "2.0b1")
    assert releases.parse_release(info, "latest") == ("listed-once", "1.0")


def test_only_the_wanted_sources_of_the_installed_release_are_unpacked(tmp_path, monkeypatch):
    for name in ("PKG-INFO", "vendor/tool/convert.py", "vendor/tool/huge.bin"):
        (file := tmp_path / "toy-1.0" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)

    def download(wanted, *arguments):
        assert arguments[-1] == "toy==1.0"
        with tarfile.open(f"{arguments[-2]}/toy-1.0.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "toy-1.0", "toy-1.0")

    monkeypatch.setattr(releases, "pip", download)
    site, sources = tmp_path / "site", Sources("toy", ("vendor/tool/convert.py",))
    releases.unpack_sources(sources, "1.0", tmp_path / "python", site)
    unpacked = {str(x.relative_to(site)) for x in site.rglob("*") if x.is_file()}
    assert unpacked == {"vendor/PKG-INFO", "vendor/tool/convert.py"}
