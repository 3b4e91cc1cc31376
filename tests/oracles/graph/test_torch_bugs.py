"""Each of torch's own bugs that the oracle masks, shown on the installed torch."""

import pytest
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.ops.aten import arrays
from parityfuzz.oracles.graph import judge
from parityfuzz.oracles.graph.features.gradients import expected_gradients
from parityfuzz.oracles.graph.leeway.torch_bugs import BUGS, GRADIENT_BUGS
from tests.graphs import normal, traced, verdict_on

aten = torch.ops.aten
QUERY = normal(1, 1, 2, 8)

# The graph, its inputs, and the right result.
SHOWN = {
    "antialiased resize to a width of 1": (
        lambda x: aten._upsample_bilinear2d_aa.vec(x, [3, 1], False, None),
        [torch.tensor([[[[1.0], [2.0]]]])],
        torch.tensor([[[[1.0], [1.5], [2.0]]]]),
    ),
    "causal attention with a scale of 0 or less": (
        lambda x: aten.scaled_dot_product_attention.default(x, x, x, is_causal=True, scale=0.0),
        [QUERY],
        QUERY.cumsum(2) / torch.tensor([[1], [2]]),
    ),
    "median of an expanded tensor": (
        # The view ends before its storage does, so that the stray reads meet known numbers.
        lambda x: aten.median.dim(aten.expand.default(aten.slice.Tensor(x, 0, 0, 1), [3]), 0)[0],
        [torch.tensor([1.0, 7.0, 8.0])],
        torch.tensor(1.0),
    ),
    "scatter into overlapping windows": (
        lambda x, new: aten.slice_scatter.default(aten.unfold.default(x, 0, 2, 1), new),
        [torch.zeros(3), torch.tensor([[1.0, 2.0], [3.0, 4.0]])],
        torch.tensor([[1.0, 2.0], [3.0, 4.0]]),
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_torch_has_the_bug_just_where_it_is_masked(name):
    function, inputs, right = SHOWN[name]
    is_wrong = not torch.allclose(function(*inputs), right)
    assert is_wrong == BUGS[name].is_in(torch.__version__), "set `mended_in` to this release"
    verdict = verdict_on(traced(function, *inputs), right)
    assert (verdict.failures, verdict.compared) == ((), not is_wrong)


@pytest.mark.parametrize(("start", "is_wrong"), [(-1, True), (-2, False), (2, False)])
def test_the_gradient_of_narrow_copy_is_masked_just_where_torch_loses_it(start, is_wrong):
    is_wrong &= GRADIENT_BUGS["narrow_copy up to the end"].is_in(torch.__version__)
    x = torch.ones(3, requires_grad=True)
    (gradient,) = torch.autograd.grad(aten.narrow_copy.default(x, 0, start, 1).sum(), x)
    assert (not gradient.any()) == is_wrong, "set `mended_in` to this release"
    graph = traced(lambda x: aten.narrow_copy.default(x, 0, start, 1), x.detach())
    seen = Round(arrays([torch.ones(1)]), gradients=arrays([torch.full([3], 9.0)]))
    assert (
        bool(judge(replace(graph, features=("gradients",)), (seen,), Traits()).failures) != is_wrong
    )


def lost_gradient(x, y, z):
    return aten.mul.Tensor(
        aten.narrow_copy.default(aten.sin.default(x), 0, -1, 1), y
    ), aten.exp.default(z)


def wrong_result(x, y, z):
    median = aten.median.default(aten.expand.default(x, [2, 3]))
    return aten.mul.Tensor(median, y), aten.exp.default(z)


@pytest.mark.parametrize(("function", "judged"), [(lost_gradient, [1, 2]), (wrong_result, [2])])
def test_a_wrong_call_masks_only_the_gradients_that_pass_through_it(function, judged):
    graph = replace(traced(function, [1.0, 2.0, 3.0], [2.0], [0.5]), features=("gradients",))
    *_, expected = expected_gradients(graph, 0, Precision())
    assert [number for number, one in enumerate(expected) if not one.masked.any()] == judged


def test_a_mask_ends_with_the_release_that_mends_its_bug():
    bug = next(iter(BUGS.values()))._replace(mended_in="2.15.0")
    releases = ("2.9.1", "2.14.1+cpu", "2.15.0+cpu", "3.0.0")
    assert [bug.is_in(release) for release in releases] == [True, True, False, False]


def test_a_one_pass_variance_passes_just_where_eager_torch_takes_one():
    # Eager torch is right on these by luck, and not on their neighbours.
    x = torch.tensor([[[[1000.0], [1002.0]], [[1000.0], [1002.0]]]])
    last = x.contiguous(memory_format=torch.channels_last)
    right = torch.group_norm(x, 2)
    shifts = (torch.group_norm(last + step / 64, 2) for step in range(1, 9))
    seen = max(shifts, key=lambda one: (one - right).abs().max())
    assert 0.01 < (seen - right).abs().max() < 0.1, "torch no longer takes one pass"

    def verdict(layout, result, **precision):
        def norm(x):
            return aten.group_norm.default(aten.clone.default(x, memory_format=layout), 2)

        return verdict_on(traced(norm, x), result, **precision)

    assert verdict(torch.channels_last, seen).passed
    assert verdict(torch.channels_last, -right).failures
    assert verdict(torch.channels_last, seen, trusts_eager=False).failures
    assert verdict(torch.contiguous_format, seen).failures
