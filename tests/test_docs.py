"""The manual's examples run, its commands exist, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from parityfuzz.cli import _group

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """The language, the file name if it has one, and the text of each block of code."""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type in ("fence", "code_block"):
            title = re.search(r'title="(.*)"', token.info)
            yield token.info.partition(" ")[0], title and title[1], token.content


def lay_out(page, folder):
    for _, title, code in blocks(page):
        if title:
            (folder / title).parent.mkdir(exist_ok=True)
            (folder / title).write_text(code)


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(folder)}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, _, code in blocks(page):
        if language == "python":
            (tmp_path / "example.py").write_text(code)
            runpy.run_path("example.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_flags_that_the_page_gives_them(page):
    lines = [line for *_, code in blocks(page) for line in code.splitlines()]
    for line in [*lines, *re.findall(r"`(parityfuzz [^`]*)`", page.read_text())]:
        if found := re.match(r"(?:\$ |\.venv/bin/)?parityfuzz ([a-z]+)(.*)", line):
            flags = {flag for option in _group.commands[found[1]].params for flag in option.opts}
            words = shlex.split(found[2], comments=True)
            assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    inline = [
        child
        for token in MarkdownIt().enable("table").parse(page.read_text())
        for child in token.children or ()
    ]
    for link in (token.attrs["href"] for token in inline if token.type == "link_open"):
        assert "://" in link or (page.parent / link.partition("#")[0]).exists(), link


def test_the_list_of_bugs_is_that_of_the_corpus():
    for path, generated in runpy.run_path(ROOT / "docs/list_bugs.py")["pages"]().items():
        assert path.read_text() == generated, "run `make docs`"


def test_the_worked_example_of_a_back_end(tmp_path):
    page = ROOT / "docs/own-back-end.md"
    lay_out(page, tmp_path)
    commands = [code for language, _, code in blocks(page) if language == "sh"]
    run, onnx_run, test = (shell(command, tmp_path) for command in commands)
    assert "10 cases" in run
    assert "10 cases" in onnx_run
    assert "1 passed" in test


@pytest.mark.parametrize("target", ["traced", "exported"])
def test_the_worked_examples_of_a_plug_in(target, tmp_path):
    lay_out(ROOT / "docs/extending.md", tmp_path)
    (tmp_path / "scripted-1.dist-info").mkdir()
    entry_points = f"[parityfuzz.targets]\n{target} = scripted_targets:{target.upper()}\n"
    (tmp_path / "scripted-1.dist-info/entry_points.txt").write_text(entry_points)
    (tmp_path / "scripted-1.dist-info/METADATA").write_text("Name: scripted\nVersion: 1\n")
    command = f"parityfuzz run {target} --cases 5 --op relu --ops 1 --seed 1"
    assert "5 compared" in shell(command, tmp_path)
