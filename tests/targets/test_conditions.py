"""The conditions of a run, where no compiler is needed. test_compilers.py has the real ones."""

from collections import Counter

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf, Node, Ref
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Traits, Verdict
from parityfuzz.families.graph import FAMILY
from parityfuzz.families.graph.repro.literals import Literals
from parityfuzz.ops import aten
from parityfuzz.ops.layouts import relaid, relaid_arrays, strided_array
from parityfuzz.oracles.graph import judge
from parityfuzz.sandbox.controls import controlled
from parityfuzz.sandbox.runs import Run
from parityfuzz.targets.conditions import with_conditions
from parityfuzz.targets.graph_runs import observe_rounds
from parityfuzz.targets.inductor.aot_eager import AotEager
from parityfuzz.targets.inductor.dynamo import RIGHT_EAGERLY
from parityfuzz.targets.layouts import why_layout_matters
from parityfuzz.triage.option_trials import try_options
from parityfuzz.worker.scripts import run_script

X = torch.arange(6.0).reshape(2, 3)
TRAITS = with_conditions(Traits(), threads=0.5, loading=0.5, layout=0.5, sources=("file", "cache"))
IGNORES_STRIDES = """
def compile_model(model, inputs):
    return lambda x: model(x.as_strided(x.shape, inputs[0].stride()))
"""


def one_op(op, layout, **arguments):
    leaf = Leaf("x0", Array.of(X), reruns=(Array.of(X + 1),))
    node = Node(op, {"self": Ref("x0"), **arguments}, ("v0",))
    return Graph((leaf,), (node,), ("v0",), options={"layout": layout})


@pytest.mark.parametrize("layout", ["permuted", "sliced"])
@pytest.mark.parametrize("x", [X, X.t(), torch.rand(2, 3, 4, 5)], ids=["plain", "t", "image"])
def test_another_layout_keeps_the_values_in_torch_and_in_numpy(layout, x):
    (tensor,), array = relaid([x], layout), relaid_arrays({"x": x.numpy()}, layout)["x"]
    assert torch.equal(tensor, x) and tensor.stride() != x.stride()
    assert (array == x.numpy()).all() and array.strides == tensor.numpy().strides


def test_a_script_without_torch_keeps_the_layout_of_a_leaf():
    leaf = Leaf("x0", Array.of(X), layout=Layout((1, 0), 3))
    source = Literals().leaf(leaf, 0, in_torch=False)
    array = eval(source, {"np": np, "strided_array": strided_array})
    assert (array == X.numpy()).all()
    assert array.strides == aten.laid_out(X, leaf.layout).numpy().strides


@pytest.mark.parametrize("layout", ["permuted", "sliced"])
def test_a_back_end_that_keeps_the_examples_strides_fails_and_so_does_its_script(layout):
    def failures(graph):
        seen = observe_rounds(graph, lambda x: -x.as_strided(X.shape, X.stride()))
        return judge(graph, seen, Traits()).failures

    graph = one_op("neg.default", layout)
    assert not failures(replace(graph, options={}))
    failure = failures(graph)[0]
    assert run_script(FAMILY.repro(graph, failure, Traits(), IGNORES_STRIDES)) is not None
    honest = "def compile_model(model, inputs):\n    return model\n"
    assert run_script(FAMILY.repro(graph, failure, Traits(), honest)) is None


def test_a_graph_whose_meaning_may_depend_on_its_layout_is_known():
    assert not why_layout_matters(one_op("neg.default", "permuted"))
    assert "does not take" in why_layout_matters(one_op("view.default", "permuted", size=(6,)))
    assert "share" in why_layout_matters(one_op("neg_.default", "permuted"))


def eagerly(graph):
    seen = AotEager.__new__(AotEager).run(replace(graph, options=graph.options | {"eagerly": True}))
    return Run(graph, judge(graph, seen, Traits()))


def test_no_compiler_is_blamed_for_what_eager_torch_gets_wrong_in_that_layout():
    def verdict(graph):
        compiled = observe_rounds(graph, lambda x: x + (not x.is_contiguous()))
        failed = Run(graph, judge(graph, compiled, Traits()))
        return controlled(failed, RIGHT_EAGERLY, eagerly).verdict

    assert verdict(one_op("clone.default", "permuted")).failures
    # Its result depends on the strides, as that of a kernel with such a bug does.
    reads_storage = one_op("as_strided.default", "permuted", size=(2, 3), stride=(3, 1))
    assert "eager torch fails" in verdict(reads_storage).inconclusive


def test_torchs_own_cancellation_in_a_channels_last_norm_is_no_compilers_fault():
    x = Array.of(torch.tensor([300.64, 300.15, 299.63, 300.8]).reshape(1, 2, 2, 1))
    node = Node("group_norm.default", {"input": Ref("x0"), "num_groups": 2}, ("v0",))
    graph = Graph((Leaf("x0", x, reruns=(x,)),), (node,), ("v0",), options={"layout": "permuted"})
    failed = eagerly(graph)
    assert failed.verdict.failures
    assert controlled(failed, RIGHT_EAGERLY, eagerly).verdict.inconclusive


def test_only_cases_with_threads_get_tensors_that_torch_splits():
    large = Counter()
    for index in range(60):
        case = draw_case(FAMILY, TRAITS, Plan(size=1), 1, index, Counter())
        sides = (sorted([1, 1, *leaf.value.shape])[-2:] for leaf in case.leaves)
        large["threads" in case.options] += any(a > 9 and a * b > 2000 for a, b in sides)
    assert large[True] >= 3 and not large[False]


def test_a_condition_that_a_failure_does_not_need_costs_no_run():
    tried = []
    case = replace(one_op("neg.default", "same"), options={"loading": "file"})
    outcome = try_options(case, TRAITS, lambda one: tried.append(one.options) or Verdict())
    assert tried == [{"loading": "memory"}, {"loading": "cache"}]
    assert outcome["fails_with"] == ("loading=file",)
