import runpy

import pytest
import torch

from parityfuzz.cases.graph import Round
from parityfuzz.cases.verdict import Traits
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops.aten import arrays
from parityfuzz.worker.scripts import run_script
from tests.graphs import normal, traced

aten = torch.ops.aten
HONEST = "def compile_model(model, inputs):\n    return model\n"
WRONG = "def compile_model(model, inputs):\n    return lambda *xs: [model(*xs)[0] + 1]\n"
SPELLED = {
    "x0.T.sum()": (lambda x: aten.sum.default(aten.t.default(x)), normal(2, 3)),
    "F.conv2d(x0, x1)": (aten.conv2d.default, normal(1, 2, 3, 3), normal(2, 2, 1, 1)),
    "(x0 - x1) * x0": (lambda x, y: aten.mul.Tensor(aten.sub.Tensor(x, y), x), [1.0], [3.0]),
    "x0.sub(x1, alpha=2)": (lambda x, y: aten.sub.Tensor(x, y, alpha=2), [1.0], [3.0]),
    "x0[:, 1:3]": (lambda x: aten.slice.Tensor(x, 1, 1, 3), normal(2, 4)),
    # F.embedding takes its operands in the other order.
    "torch.embedding(x0, x1)": (aten.embedding.default, normal(3, 2), [2, 0]),
    " = -x0\n": (
        lambda x: aten.mul.Tensor(aten.neg.default(x), aten.add_.Tensor(x, 1)),
        [2.0],
    ),
}


def wrong_by_one(function, *inputs):
    graph = traced(function, *inputs)
    fresh = [leaf.value.torch() for leaf in graph.inputs]
    (failure,) = FAMILY.judge(graph, (Round(arrays(function(*fresh) + 1)),), Traits()).failures
    return graph, failure


@pytest.mark.parametrize("spelling", SPELLED)
def test_a_readable_script_fails_while_the_bug_lives_and_passes_once_fixed(spelling, tmp_path):
    graph, failure = wrong_by_one(*SPELLED[spelling])
    live, fixed = (
        next(iter(FAMILY.readable_repros(graph, failure, Traits(), part))).files
        for part in (WRONG, HONEST)
    )
    text = live["repro.py"].decode()
    assert spelling in text and "aten" not in text and "expected = Model()(" in text
    assert FAMILY.shows(failure, run_script(live))
    (tmp_path / "repro.py").write_bytes(fixed["repro.py"])
    runpy.run_path(tmp_path / "repro.py")


def test_another_wrong_result_is_not_the_finding():
    graph, failure = wrong_by_one(aten.neg.default, [1.0, 2.0])
    script, *_ = FAMILY.readable_repros(graph, failure, Traits(), WRONG.replace("+ 1", "+ 2"))
    assert not FAMILY.shows(failure, run_script(script.files))


def test_a_result_that_torch_leaves_open_is_not_held_to_eager_torch():
    graph, failure = wrong_by_one(
        lambda x: aten.topk.default(x, 2, sorted=False)[0], [1.0, 5.0, 9.0]
    )
    script, *_ = FAMILY.readable_repros(graph, failure, Traits(), WRONG)
    assert b"any order will do" in script.files["repro.py"]
