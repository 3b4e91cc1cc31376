import json
from types import SimpleNamespace

import pytest
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.cases.verdict import Failure, Severity, Traits, Verdict
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.baseline.comparison import Baseline
from parityfuzz.sandbox.runs import Run
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings

CHANGE = "--path", "change", "--baseline", "installed", "--markdown", "out.md"


@pytest.fixture
def plant(project):
    """Bugs for the installed toy, and for a checkout of it."""
    source = (project.root / "site/toy.py").read_text()
    (project.root / "change").mkdir()
    edited = source.replace('["TOY_BUGS"])', '["TOY_BUGS"] + "-changed")')
    (project.root / "change/toy.py").write_text(edited)

    def plant(*, before, after):
        project.plant(before)
        (project.root / "bugs-changed").write_text(json.dumps(after))

    return plant


def test_it_reports_what_the_change_broke_and_lists_what_it_mended(project, plant):
    old = {"ant": "wrong", "bee": "raise", "cat": "refuse"}
    # The second time, the first finding is no known bug, and is not in the summary.
    for bug, kind in ("wrong", "mismatch"), ("refuse", "error"):
        plant(before=old | {"dog": "abort"}, after=old | {"eel": bug})
        assert project.run(*CHANGE) == 1
        assert project.findings == [("new", kind, "eel")]
    counts = project.summary["targets"]["echo"]
    assert [(one["kind"], one["ops"]) for one in counts["mended"]] == [("crash", ["dog"])]
    assert counts["baseline_wrong_too"] > 10
    assert "dog (crash" in project.output and "dog (crash" in (project.root / "out.md").read_text()


def test_an_idle_change_passes_beside_old_bugs_and_their_entries(project, plant):
    bugs = {"ant": "wrong", "bee": "segfault"}
    plant(before=bugs, after=bugs)
    assert project.run() == 1
    entries = {path: (path / "entry.json").read_bytes() for path in project.entries}
    assert project.run(*CHANGE) == 0
    assert project.findings == [] and project.summary["targets"]["echo"]["mended"] == []
    assert {path: (path / "entry.json").read_bytes() for path in project.entries} == entries


def test_an_old_bug_that_the_baselines_shortcut_hides_is_no_doubt(project, plant):
    plant(before={"ant": "wrong", "shortcut": "hides every bug"}, after={"ant": "wrong"})
    assert (project.run(*CHANGE, target="packed", cases=16), project.findings) == (0, [])


def test_a_baseline_that_gets_nothing_right_is_no_pass(project, plant):
    plant(before={"": "wrong"}, after={"ant": "wrong"})
    assert project.run(*CHANGE, cases=30) == 2
    assert "the baseline got only 0 of 30 cases right" in project.output


@pytest.mark.slow
def test_only_run_takes_the_baseline_of_pyproject(project, plant):
    plant(before={"ant": "wrong"}, after={"ant": "wrong"})
    assert project.run(cases=30) == 1
    table = '[tool.parityfuzz]\npath = "change"\nbaseline = "installed"\n'
    (project.root / "pyproject.toml").write_text(table)
    assert project.cli("replay", "corpus") == 1
    assert project.run(cases=30) == 0


@pytest.mark.parametrize(
    ("baseline", "complaint"),
    [
        ("installed", "the very thing under test"),
        ("instaled", "takes 'installed', a release or a target"),
        ("ggml", "takes graph cases"),
    ],
)
def test_a_baseline_that_cannot_show_anything_is_refused(project, baseline, complaint):
    assert project.run("--baseline", baseline) == 2
    assert complaint in project.output


ADAPTERS = """
import torch
from torch.utils._python_dispatch import TorchDispatchMode

def swapping(**ops):
    class Swap(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            return ops.get(op._opname, op)(*args, **kwargs or {})

    def run(module, inputs):
        with Swap():
            return module(*inputs)

    return run

before, after = swapping(sin=torch.tanh), swapping(sin=torch.tanh, cos=torch.exp)
"""


def side_by_side(*ops):
    nodes = [Node(f"{op}.default", {"self": Ref("x0")}, (f"v{i}",)) for i, op in enumerate(ops)]
    leaf = Leaf("x0", Array.of(torch.arange(4.0)))
    return Graph((leaf,), tuple(nodes), tuple(node.results[0] for node in nodes))


def test_a_new_op_that_is_wrong_is_a_finding_but_an_old_bug_beside_a_right_one_is_not():
    def version(wrong, lacking=()):
        def run_warm(case):
            ops = {*FAMILY.ops(case)}
            failure = Failure("mismatch", "run", "wrong values", Severity.WRONG_RESULT)
            verdict = Verdict((failure,) * bool(ops & wrong))
            return Run(case, Verdict(unsupported="no") if ops & {*lacking} else verdict, None)

        info = SimpleNamespace(name="one")
        return SimpleNamespace(
            info=info, family=FAMILY, traits=Traits(), deadline=0, run_warm=run_warm
        )

    after = version({"sin", "cos"})
    baseline = Baseline(after, version({"sin"}, lacking={"cos", "neg"}))
    for ops, is_found in (("cos", "abs"), True), (("sin", "neg"), False):
        run = after.run_warm(side_by_side(*ops))
        assert bool(baseline.verdict(run, lambda one, x: one.run_warm(x)).failures) == is_found


def test_an_old_bug_in_one_output_hides_no_new_bug_in_another(tmp_path):
    (file := tmp_path / "adapters.py").write_text(ADAPTERS)
    with Session(f"torch:{file}:after", Settings(baseline=f"torch:{file}:before")) as session:
        assert session.verdict(side_by_side("sin", "neg")).inconclusive
        [failure] = session.verdict(side_by_side("sin", "neg", "cos")).failures
    assert failure.detail["output"] == 2
