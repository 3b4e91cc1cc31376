"""A run with --path and --baseline, on a toy whose words go through the package `maker`."""

import shutil
import subprocess

import pytest

from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.cases.change import Change
from parityfuzz.cases.trace import Loading

OPS = """\
import inspect
from parityfuzz.targets import UnsupportedError

SPELLING = {"yak": "yak"}

def vowels(word):
    return word

def others(word):
    return word

def yak(word):
    return SPELLING[word]

def scripted(word):
    return word

def translate(word):
    if word == "yak":
        return yak(word)
    return vowels(word) if word[0] in "ae" else others(word)

TEXT = inspect.getsource(scripted)
"""
TARGET = """
import maker.ops, maker.docs.build
Echo.run = lambda self, case: tuple(map(maker.ops.translate, case.words))
Packed.run_packed = lambda self, cases: [case.words for case in cases]
"""
FILES = {
    "__init__.py": "",
    "ops.py": OPS,
    "docs/build.py": "def build():\n    return 1\n",
    "kernels.so": "1",
}
VOWELS, OTHERS = (f"def {name}(word):\n" for name in ("vowels", "others"))


@pytest.fixture
def run(project):
    for name, text in FILES.items():
        (path := project.root / "site/maker" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with (project.root / "site/toy.py").open("a") as toy:
        toy.write(TARGET)
    shutil.copytree(project.root / "site/maker", project.root / "change/maker")

    def run(*edits, target="echo"):
        for file, before, after in edits:
            text = (path := project.root / "change/maker" / file).read_text()
            assert before in text
            path.write_text(text.replace(before, after))
        flags = "--path", "change", "--baseline", "installed", "--markdown", "out.md"
        status = project.run(*flags, target=target)
        changed = project.summary["targets"][target]["changed"]
        return status, {one["function"] or one["file"]: one for one in changed}

    return run


def statuses(changed):
    return {name: one["status"] for name, one in changed.items()}


def test_each_regression_is_one_entry_at_the_function_whose_old_text_cures_it(project, run):
    wrong = "    if word == 'ant':\n        return '?'\n    assert word != 'eel'\n"
    refused = "    if word == 'fox':\n        raise UnsupportedError('no foxes')\n"
    harmless = "ops.py", 'word[0] in "ae"', 'word.startswith(("a", "e"))'
    status, _ = run(
        ("ops.py", VOWELS, VOWELS + wrong), ("ops.py", OTHERS, OTHERS + refused), harmless
    )
    findings = {one["places"][0]["function"]: one for one in project.summary["findings"]}
    assert (status, len(project.entries), set(findings)) == (1, 2, {"vowels", "others"})
    assert project.cli("show", findings["others"]["entry"]) == 0
    assert "maker/ops.py:14 in others" in project.output.partition("Python stack")[2]


def test_a_harmless_change_passes_and_each_kind_says_what_became_of_it(project, run):
    status, changed = run(
        ("ops.py", VOWELS, VOWELS + "    if not word:\n        return ''\n"),
        ("ops.py", OTHERS, OTHERS + "    # a comment\n"),
        (
            "ops.py",
            "    return vowels(",
            '    if word < "c":\n        word += ""\n    return vowels(',
        ),
        ("docs/build.py", "1", "2"),
        ("kernels.so", "1", "22"),
    )
    expected = {
        "vowels": "ran",
        "translate": "ran",
        "build": "outside",
        "maker/kernels.so": "not watched",
    }
    assert (status, statuses(changed)) == (0, expected)
    assert (changed["vowels"]["lines"], changed["vowels"]["lines_run"]) == ([7, 8], [7])
    assert 0 < changed["vowels"]["cases"] < 100
    one_way = [changed[name]["conditions_one_way"] for name in ("vowels", "translate")]
    assert one_way == [[7], [22]]  # no word is empty, and none is "yak"
    assert (
        "not run: line 8; conditions that went only one way: line 7" in project.output
        and "cannot be watched" in project.output
    )
    assert "| 7 | 8 | 7 |" in (project.root / "out.md").read_text()


def test_a_change_that_no_case_meets_is_a_doubt_and_is_marked_on_the_diff(project, run):
    for command in "init -q", "add change":
        subprocess.run(["git", *command.split()], cwd=project.root, check=True)
    project.environment["GITHUB_ACTIONS"] = "true"
    status, changed = run(
        ("ops.py", "SPELLING[word]", "SPELLING[word][::-1]"),
        ("ops.py", ': "yak"}', ': "ox"}'),
        ("ops.py", "def scripted(word)", "def scripted(word=1)"),
        ("ops.py", VOWELS, "def vowels(word: str):\n"),
    )
    doubted = {"yak": "never ran", "SPELLING": "never used", "scripted": "not watched"}
    assert (status, statuses(changed)) == (2, doubted | {"vowels": "ran"})
    assert len(project.summary["doubts"]) == 3
    assert "::error file=change/maker/ops.py,line=13,title=Not tested" in project.output


def test_a_native_source_is_a_doubt_until_it_is_built(project, run):
    project.environment["GITHUB_ACTIONS"] = "true"
    commit = "-c user.name=a -c user.email=a@example.org commit -qm a"
    for text in "int a;", "int b;":
        (project.root / "change/kernels.cc").write_text(text)
        for command in "init -q", "add change", commit:
            subprocess.run(["git", *command.split()], cwd=project.root, check=True)
    status, changed = run()
    assert (status, statuses(changed)) == (2, {"change/kernels.cc": "not built"})
    assert "::error file=change/kernels.cc,line=1" in project.output
    status, changed = run(("kernels.so", "1", "22"))
    assert (status, set(statuses(changed).values())) == (0, {"not watched"})


def test_a_native_file_that_is_named_for_an_op_is_a_doubt_until_a_case_has_that_op():
    change = Change(file="softmax.cc", kind="native")
    evidence = Evidence((change,), named={change.key: ("softmax",)})
    assert list(evidence.doubts()) == ["no compared case had an op of the changed softmax.cc"]
    evidence.cases[change.key] += 1
    assert not list(evidence.doubts())


def test_a_findings_own_case_counts_as_having_run_its_lines():
    change = Change(file="ops.py", function="f", kind="function", statements={7: 7, 9: 9})
    evidence = Evidence((change,))
    evidence.add(Evidence.of_witness([change], Loading(), {"ops.py": frozenset([7])}))
    [reach] = evidence.reaches()
    assert (reach.status, reach.lines_run, reach.lines_not_run) == ("ran", [7], [9])


def test_it_leaves_a_shortcut_that_goes_round_the_change(project, run):
    status, changed = run(("ops.py", OTHERS, "def others(word: str):\n"), target="packed")
    assert (status, statuses(changed)) == (0, {"others": "ran"})
