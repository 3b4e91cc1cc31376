import pytest

from parityfuzz.sandbox.baseline.python_changes import python_changes, with_old_text

OLD = """\
import math
TABLE = {
    "relu": 1,
    "tanh": 2,
}
def helper(x):
    return math.floor(x)
@register("aten::flip")
def translate(x, dim=0):
    if dim < 0:
        x = helper(x)
    if x is None:
        raise ValueError("no input")
    return TABLE[x]
class Rule:
    def check(self):
        return self.inner()
    def inner(self):
        return 1
"""


def changes(*edits):
    new = OLD
    for before, after in edits:
        assert before in new
        new = new.replace(before, after)
    return {one.function: one for one in python_changes("p/ops.py", OLD.encode(), new.encode())}


def test_comments_docstrings_and_formatting_are_no_change():
    docstring = ("def helper(x):\n", 'def helper(\n    x,\n):  # rounds\n    """Down."""\n\n')
    assert changes(docstring, ('"no input"', "'no ' 'input'")) == {}


@pytest.mark.parametrize(
    ("edit", "function", "kind", "lines"),
    [
        (("return 1", "return 2"), "Rule.inner", "function", [19]),
        (("dim=0", "dim=1"), "translate", "function", [10]),
        (("aten::flip", "aten::roll"), "translate", "function", [10]),
        (("    if dim < 0:\n        x = helper(x)\n", ""), "translate", "function", [10]),
        (("    return TABLE", "        return TABLE"), "translate", "function", [14]),
        (('"tanh": 2', '"tanh": 3'), "TABLE", "definition", [2]),
        (("class Rule:", "class Rule(Base):"), "Rule", "definition", [15]),
        (("import math", "import cmath as math"), "<module>", "definition", [1]),
        (("class Rule:", "def fresh():\n    return 0\nclass Rule:"), "fresh", "function", [16]),
        (("def helper(x):\n    return math.floor(x)\n", ""), "helper", "deleted", []),
    ],
)
def test_a_change_has_lines_that_can_run(edit, function, kind, lines):
    [change] = changes(edit).values()
    assert (change.function, change.kind, change.lines) == (function, kind, lines)


def test_a_table_is_known_by_its_changed_row_and_by_the_lines_that_read_it():
    table = changes(('"tanh": 2', '"tanh": 3'))["TABLE"]
    assert table.users == {14} and "tanh" in table.clues and "relu" not in table.clues


def test_a_helper_has_the_clues_of_its_callers():
    assert "aten::flip" in changes(("floor", "ceil"))["helper"].clues


def test_a_function_has_the_key_under_which_a_table_lists_it():
    assert "tanh" in changes(("floor", "ceil"), ('"tanh": 2', '"tanh": helper'))["helper"].clues


def test_a_new_wording_of_an_error_only_raises():
    change = changes(("no input", "an input is missing"))["translate"]
    assert change.raising == set(change.lines) == {13}


def test_an_old_function_comes_back_alone_and_with_what_it_needs():
    old = (
        "import math\ndef low(x): return math.floor(x)\ndef f(x): return low(x)\ndef g(): return 1"
    )
    new = "def f(x): return x\ndef g(): return 2"
    names = {}
    exec(with_old_text(old.encode(), new.encode(), "f"), names)
    assert (names["f"](1.5), names["g"]()) == (1, 2)


def test_a_deleted_branch_is_not_stood_for_by_the_branch_beside_it():
    new = b"def f(x):\n    if x:\n        x = 1\n    return x\n"
    old = new.replace(b"    return", b"    else:\n        x = 2\n    return")
    assert [change.lines for change in python_changes("a.py", old, new)] == [[2]]
