import torch
from msgspec.structs import replace

from parityfuzz.triage.graph.manners import manners
from tests.graphs import traced, verdict_on

X, Y = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 5.0])


def laws_of(graph, failure):
    return {one for one in manners(graph, failure) if one.startswith("as if")}


def test_a_mistake_that_gives_the_wrong_result_is_named():
    graph = traced(lambda x, y: torch.ops.aten.sub.Tensor(x, y, alpha=2), X, Y)
    [failure] = verdict_on(graph, X - Y).failures
    assert laws_of(graph, failure) == {"as if .alpha were left out"}


def test_no_mistake_is_named_where_eager_torch_gives_the_wrong_result_without_it():
    graph = traced(lambda x, y: torch.ops.aten.add.Tensor(x, y), X, Y)
    [failure] = verdict_on(graph, X * Y).failures
    elements = [
        one | {"expected": one["seen"], "seen": one["expected"]}
        for one in failure.detail["elements"]
    ]
    assert not laws_of(graph, replace(failure, detail=failure.detail | {"elements": elements}))
