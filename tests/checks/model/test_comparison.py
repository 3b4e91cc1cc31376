"""An element passes only where it agrees with torch, or has a tolerance that means something."""

import math

import pytest
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.verdict import Precision
from parityfuzz.checks.model import comparison
from parityfuzz.checks.model.conversion import to_graph


def judged(function, x, change):
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    graph, (eager,) = to_graph(torch.export.export(module, (x,)), [x])
    seen = Array.of(change(eager))
    return comparison.compare(graph, graph.outputs, [seen], [eager], Precision())[0]


@pytest.mark.parametrize(
    ("error", "drifts", "is_wrong"), [(0, False, False), (6e-5, True, False), (0.1, True, True)]
)
def test_an_error_inside_a_wide_tolerance_counts_as_drift(error, drifts, is_wrong):
    judgement = judged(lambda x: x * 0.5 + 1000 - 1000, torch.ones(2), lambda y: y + error)
    assert (judgement.drifts, bool(judgement.fault)) == (drifts, is_wrong)


def test_a_small_element_does_not_hide_behind_a_large_one():
    judgement = judged(lambda x: x + 1e-9, torch.tensor([0.0, 1e-9, 1.0]), lambda y: y - 1e-9)
    assert "differs in 2 of 3 elements" in judgement.fault


def test_a_tolerance_as_large_as_the_value_judges_nothing():
    judgement = judged(lambda x: x.sin() + 1e7 - 1e7, torch.ones(4), lambda y: y + 0.5)
    assert (judgement.fault, judgement.judged_share, judgement.is_plausible) == ("", 0, False)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda y: y + 1, "differs in 1 of 1"),
        (lambda y: y[None], "has the shape [1, 1], not [1]"),
        (lambda y: y.int(), "has the dtype int32, not int64"),
    ],
)
def test_large_integers_shapes_and_dtypes_are_exact(change, fault):
    assert fault in judged(lambda x: x.flip(0), torch.tensor([2**60]), change).fault


def test_the_figures_of_an_output():
    exact = torch.tensor([[3.0, 4.0], [4.0, 3.0]], dtype=torch.float64)
    errors = comparison.errors("y", Array.of(torch.tensor([[4.0, 3.0], [4.0, 3.0]])), exact)
    assert (errors.max_abs_error, errors.top1_agreement) == (1, 0.5)
    assert (errors.max_rel_error, errors.cosine) == pytest.approx((1 / 3, 49 / 50))
    assert comparison.errors("y", Array.of(exact * math.nan), exact).max_abs_error == math.inf
