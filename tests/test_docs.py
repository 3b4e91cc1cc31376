"""The manual's examples run, and the commands, links, paths and modules that it names exist."""

import importlib.util
import os
import pkgutil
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
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = [path for path in ROOT.glob("*/") if path.name[0] != "." or path.name == ".github"]


def blocks(page):
    """The language, the file name if it has one, and the text of each block of code."""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type in ("fence", "code_block"):
            title = re.search(r'title="(.*)"', token.info)
            yield token.info.partition(" ")[0], title and title[1], token.content


def inline(page, kind):
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    return [child for token in tokens for child in token.children or () if child.type == kind]


def anchors(page):
    """Of its headings, as GitHub spells them."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}


def quotations(page):
    """What stands in backticks, and each line of the shell's blocks."""
    scripts = "".join(code for language, _, code in blocks(page) if language == "sh")
    return [*(token.content for token in inline(page, "code_inline")), *scripts.splitlines()]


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
def test_links_lead_to_files_and_headings(page):
    for link in (token.attrs["href"] for token in inline(page, "link_open")):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            linked = page.parent / name if name else page
            assert linked.exists() and (not anchor or anchor in anchors(linked)), link


@pytest.fixture(scope="module")
def path_endings():
    """A page may leave out the folders above the one that it is about."""
    paths = [path for top in FOLDERS for path in top.rglob("*")]
    parts = [path.relative_to(ROOT).parts for path in paths if not path.is_dir()]
    return {one[i:j] for one in parts for j in range(len(one) + 1) for i in range(j)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_that_a_page_names_exist(page, path_endings):
    examples = {title for _, title, _ in blocks(page)}
    missing = []
    for word in {word for text in quotations(page) for word in text.split()} - examples:
        parts = Path(word).parts
        # Capitals stand for a name of the reader's, and hidden folders are made by a run.
        is_a_path = re.fullmatch(r"[a-z_.][a-z0-9_-]+/([a-z0-9_][a-z0-9_.-]*/?)*", word)
        if is_a_path and (parts[:1] in path_endings or word.endswith(".py")):
            missing += [word] * (parts not in path_endings)
    assert missing == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_modules_and_tests_that_a_page_names_exist(page):
    for text in quotations(page):
        for name in re.findall(r"(?<![\w./])parityfuzz(?:\.\w+)+", text):
            pkgutil.resolve_name(name)
        for name in re.findall(r"\bbenchmarks(?:\.\w+)+", text):
            assert importlib.util.find_spec(name), text
        for place, word in re.findall(r"pytest (tests\S*) -k (\w+)", text):
            files = (ROOT / place).rglob("*.py") if (ROOT / place).is_dir() else [ROOT / place]
            assert any(re.search(rf"def test_\w*{word}", path.read_text()) for path in files), text


def test_the_list_of_bugs_is_that_of_the_corpus():
    for path, generated in runpy.run_path(ROOT / "docs/list_bugs.py")["pages"]().items():
        assert path.read_text() == generated, "run `make docs`"


@pytest.mark.slow
def test_the_worked_example_of_a_back_end(tmp_path):
    page = ROOT / "docs/own-back-end.md"
    lay_out(page, tmp_path)
    commands = [code for language, _, code in blocks(page) if language == "sh"]
    run, onnx_run, test = (shell(command, tmp_path) for command in commands)
    assert "10 cases" in run
    assert "10 cases" in onnx_run
    assert "1 passed" in test


@pytest.mark.parametrize("target", ["traced", pytest.param("exported", marks=pytest.mark.slow)])
def test_the_worked_examples_of_a_plug_in(target, tmp_path):
    lay_out(ROOT / "docs/extending.md", tmp_path)
    (tmp_path / "scripted-1.dist-info").mkdir()
    entry_points = f"[parityfuzz.targets]\n{target} = scripted_targets:{target.upper()}\n"
    (tmp_path / "scripted-1.dist-info/entry_points.txt").write_text(entry_points)
    (tmp_path / "scripted-1.dist-info/METADATA").write_text("Name: scripted\nVersion: 1\n")
    command = f"parityfuzz run {target} --cases 5 --op relu --ops 1 --seed 1"
    assert "5 compared" in shell(command, tmp_path)
