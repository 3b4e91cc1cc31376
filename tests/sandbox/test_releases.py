"""Overlays and bisection, with wheels of the toy target that pip takes from a folder."""

import zipfile

import pytest

from parityfuzz.campaign.bisection import _boundary
from parityfuzz.store.entry import read_entry


@pytest.fixture
def published(project):
    """Releases 0.8 to 1.2 of the toy, of which 0.9 to 1.1 have the bug."""
    wheels = project.root / "wheels"
    wheels.mkdir()
    source = (project.root / "site/toy.py").read_text()
    for version in ("0.8", "0.9", "1.0", "1.1", "1.2"):
        bugs = {"ant": "wrong"} if "0.9" <= version <= "1.1" else {}
        info = f"toy-{version}.dist-info"
        with zipfile.ZipFile(wheels / f"toy-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("toy.py", f"{source}\nbugs = lambda: {bugs}\n")
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
    project.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}


@pytest.mark.usefixtures("published")
def test_a_bug_of_another_release_is_found_replayed_and_bisected(project):
    assert project.run("--release", "1.1", cases=16) == 1
    [entry] = project.entries
    assert read_entry(entry).versions["toy"] == "1.1"
    assert project.cli("replay", entry, "--release", "1.2") == 0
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
