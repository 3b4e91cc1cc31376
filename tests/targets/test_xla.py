"""Each way of calling a function under `jax.jit` gives its results, and the control is honest."""

import numpy as np
import pytest
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.verdict import Failure, Severity, Verdict
from parityfuzz.emit.jax.translation import RULES
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.controls import controlled
from parityfuzz.sandbox.runs import Run
from parityfuzz.targets.xla.target import JaxAdapter, Xla
from tests.graphs import normal, traced

A = torch.ops.aten


def run(graph):
    return Run(graph, FAMILY.judge(graph, Xla().run(graph), Xla.traits))


def two_inputs():
    """One output has the type of an input, and the other has not."""
    return traced(
        lambda x, y: (A.flip.default(y, [0]), A.mul.Tensor(x, y)), normal(2, 1), normal(3)
    )


@pytest.mark.parametrize("transform", Xla.traits.options["transform"])
def test_a_transformed_function_and_its_script_give_the_same_results(transform):
    graph = replace(two_inputs(), options={"transform": transform, "donate": True})
    x, y = (leaf.value.numpy() for leaf in graph.inputs)
    source, scope = Xla().repro(graph), {}
    exec(source, scope)
    with pytest.warns(UserWarning, match="donated"):  # x has no output to give its memory to
        seen = scope["run_model"](x, y)
    assert [one.tolist() for one in seen] == [np.flip(y).tolist(), (x * y).tolist()]
    assert transform.partition("_")[0].replace("none", "jit") in source
    scope["function"](*(given := scope["arguments"]((x, y))))
    assert given[1].is_deleted() or transform == "vmap_first_input"


@pytest.mark.parametrize("loading", ["file", "cache"])
def test_a_function_that_was_saved_and_loaded_gives_the_same_results(loading):
    graph = replace(two_inputs(), features=("gradients",), options={"loading": loading})
    assert run(graph).verdict.passed
    assert f"from_{loading}(" in Xla().repro(graph).rpartition("deserialize")[2]


def test_gradients_come_through_a_loop():
    graph = replace(two_inputs(), features=("gradients",), options={"transform": "fori_loop"})
    assert run(graph).verdict.passed


def test_a_failure_that_jax_has_op_by_op_is_a_finding_but_not_an_adapters(monkeypatch):
    monkeypatch.setitem(RULES, "neg", "{self}")
    failed = run(traced(A.neg.default, [1.0, 2.0]))
    assert controlled(failed, Xla.traits.controls, run).verdict.failures
    verdict = controlled(failed, JaxAdapter.traits.controls, lambda _: failed).verdict
    assert (verdict.failures, verdict.passed) == ((), False)
    assert "op by op" in verdict.inconclusive

    crashed = Run(failed.case, Verdict((Failure("crash", "compile", "SIGABRT", Severity.CRASH),)))
    assert controlled(crashed, JaxAdapter.traits.controls, run) == crashed


@pytest.mark.parametrize(
    "graph",
    [
        traced(lambda x, y: A.div.Tensor_mode(x, y, rounding_mode="trunc"), [41.0, 82.0], [41.0]),
        traced(A.amin.default, [[np.nan] + [1.0] * 2047, [1.0] * 2048]),
        traced(lambda x: A.constant_pad_nd.default(x, [-1, 1]), [1.0, 2.0]),
    ],
    ids=["the simplifier's bug", "a library's bug", "an op that needs the simplifier"],
)
def test_op_by_op_does_not_share_a_bug_in_a_single_op(graph):
    assert FAMILY.judge(graph, Xla().run_as_exported(graph), Xla.traits).passed


def test_a_native_bug_is_placed_by_the_ops_that_xla_got():
    graph = traced(
        lambda x: A.slice_scatter.default(x, A.slice.Tensor(x, 0, 0, 2), 0, 1), [1.0, 2.0, 3.0]
    )
    assert Xla().lowered_ops(graph) == ["slice", "scatter"]
