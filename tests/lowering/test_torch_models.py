"""The public API on torch modules: right, or loud."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from parityfuzz import lowering
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.families.graph import FAMILY
from parityfuzz.lowering.rules import RULES
from parityfuzz.lowering.source import Block, Op, Source, Use, schema
from parityfuzz.lowering.translate import translate
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.ggml.target import Ggml

SPECIAL = [0.0, -0.0, 0.5, -1.5, 2.5, 1e-8, -20.0, 88.0, 1e30, math.inf, -math.inf, math.nan]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def test_each_rule_names_a_real_op():
    in_place_only = {"pow.Tensor"}
    for op in RULES:
        assert schema(op.replace(".", "_.") if op in in_place_only else op).overload


def test_drawn_graphs_through_export_match_torch_and_the_fast_path():
    plan = Plan(None, Odds.parse({"+long": 0, "+writes": 0.4, "+cond": 0.05, "+layouts": 0.4}))
    target, compared = Ggml(), 0
    for seed in range(25):
        case = FAMILY.draw(RandomDraw(seed), plan, Counter())
        [quick] = target.run_packed([case])
        if not isinstance(quick, UnsupportedError):
            observation = target.run(case)
            assert observation == quick, seed
            assert not FAMILY.judge(case, observation, target.traits).failures, seed
            compared += 1
    assert compared > 18


def test_special_values_keep_their_meaning(loaded):
    def functions(x, y):
        unary = "relu round expm1 log1p erf erfc atan sinh cosh asinh exp2 sign isnan isinf"
        binary = "maximum minimum fmax eq ne lt ge atan2 hypot pow logaddexp"
        return (
            *(getattr(torch, name)(x) for name in unary.split()),
            *(getattr(torch, name)(x, y) for name in binary.split()),
            *(x.clamp(min=1), x.clamp(max=1), F.leaky_relu(x), F.softplus(x), F.hardsigmoid(x)),
            *(torch.where(x > 0, x, y), *torch.stack([x + 0 * y, x * y]).max(0)),
            *y.sort(stable=True, descending=True),
        )

    y = torch.tensor(SPECIAL)
    x = y.reshape(-1, 1).clone()
    outputs = loaded(Function(functions), (x, y))(x, y)
    for index, (seen, expected) in enumerate(zip(outputs, functions(x, y), strict=True)):
        np.testing.assert_allclose(seen, expected, rtol=1e-5, err_msg=f"output {index}")


def test_writes_reach_every_alias_and_the_callers_tensor(loaded):
    def write(x):
        row, before = x[1], x * 1
        x.t()[::2].mul_(10)
        return row + 0, before

    x, copy = torch.arange(6.0).reshape(2, 3), torch.arange(6.0).reshape(2, 3)
    row, before = loaded(Function(write), (x.clone(),))(x)
    assert row.tolist() == [30, 4, 50]
    assert before.tolist() == copy.tolist()
    assert x.tolist() == [[0, 1, 20], [30, 4, 50]]


def test_a_decomposed_program_lowers_too(loaded):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            layers = nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.LayerNorm(3)
            self.layers = nn.Sequential(nn.Conv2d(2, 4, 3), *layers, nn.Linear(3, 5), nn.Softmax(1))

        def forward(self, x):
            return self.layers(x.add_(1))

    torch.manual_seed(0)
    net, x = Net().eval(), torch.randn(2, 2, 8, 8)
    program = torch.export.export(net, (x.clone(),)).run_decompositions()
    given = x.clone()
    np.testing.assert_allclose(loaded(program, threads=2)(given)[0], net(x).detach(), atol=1e-5)
    assert torch.equal(given, x)


def test_a_constant_subgraph_needs_no_rule(loaded):
    net = Function(lambda x: x + torch.lgamma(net.weight.double()).float())
    net.weight = nn.Parameter(torch.tensor([0.5, 3.0]))
    np.testing.assert_allclose(
        loaded(net, (torch.ones(2),))(torch.ones(2))[0], [1.5723649, 1.6931472]
    )


@pytest.mark.parametrize(
    ("function", "op", "reason"),
    [
        (torch.lgamma, "lgamma.default", "no rule"),
        (lambda x: x.double() + 1, "to.dtype", "float64"),
        (lambda x: x.long() + 2**30, "add.Tensor", "2^24"),
        (lambda x: F.dropout(x, 0.5, True), "dropout.default", "random"),
        (lambda x: x + torch.rand(3), "rand.default", "no rule"),
        (lambda x: x.clone().unsqueeze_(0), "unsqueeze_.default", "strides"),
        (lambda x: x + torch.neg(torch.ones(3), out=torch.zeros(3)), "neg.out", "first operand"),
    ],
)
def test_a_refusal_names_the_op_and_the_reason(function, op, reason):
    with pytest.raises(lowering.UnsupportedOpError) as refusal:
        lowering.lower(Function(function), (torch.ones(3),))
    assert refusal.value.op == op
    assert reason in refusal.value.reason


def test_a_program_keeps_the_weights_that_it_was_lowered_with(tmp_path):
    net, x = nn.Linear(2, 2, bias=False), torch.eye(2)
    program, before = lowering.lower(net, (x,)), net.weight.T.tolist()
    nn.init.zeros_(net.weight)
    lowering.save(program, tmp_path / "model.json")
    assert lowering.load(tmp_path / "model.json")(x)[0].tolist() == before


def test_a_write_to_a_buffer_is_refused():
    net = Function(lambda x: net.total.add_(x))
    net.register_buffer("total", torch.zeros(3))
    with pytest.raises(lowering.UnsupportedOpError, match="writes to a weight"):
        lowering.lower(net, (torch.ones(3),))


@pytest.mark.parametrize("runner", ["interpreter", "cpp"])
def test_values_that_ggml_cannot_get_right_fail_the_run_and_only_that_run(loaded, runner):
    def function(index, n):
        return torch.arange(4.0).index_select(0, index), n * n // n

    good = torch.tensor([3]), torch.tensor([4095])
    model = loaded(Function(function), good, runner=runner)
    for index, n, message in [
        (4, 1, "index_select.* out of range"),
        (0, 4097, r"mul.* 2\^24"),
        (0, 2**40, r"input.* 2\^24"),
        (0, 0, "divided by zero"),
    ]:
        with pytest.raises(lowering.UnsupportedOpError, match=message):
            model(torch.tensor([index]), torch.tensor([n]))
    assert [output.tolist() for output in model(*good)] == [[3.0], [4095]]


def test_bad_use_is_named(loaded, tmp_path):
    model = loaded(nn.ReLU(), (torch.ones(2),))
    for call, message in [
        (lambda: model(), "takes 1 inputs"),
        (lambda: model(torch.ones(3)), r"float32\[3\].*float32\[2\]"),
        (lambda: model(np.ones(2)), "float64"),
        (lambda: lowering.lower(nn.ReLU(), torch.ones(2)), "as a tuple"),
        (lambda: lowering.lower("model.pt", ()), "cannot lower a str"),
        (lambda: lowering.load(tmp_path / "model.json", threads=0), "threads"),
        (lambda: lowering.load(tmp_path / "model.json", runner="gpu"), "runner"),
        (lambda: (model.close(), model(torch.ones(2))), "closed"),
    ]:
        with pytest.raises(lowering.LoweringError, match=message):
            call()


@pytest.mark.parametrize("runner", ["interpreter", "cpp"])
def test_5000_nodes(runner, tmp_path):
    """Straight from the lowering's own graph, since torch.export would take ten seconds."""
    ops = [
        Op("add.Scalar", {"self": Use(f"v{i}"), "other": 1.0}, (f"v{i + 1}",)) for i in range(5000)
    ]
    program = translate(Source(Block(("v0",), tuple(ops), ("v5000",)), (torch.zeros(2),), ()))
    assert len(program.calls) > 5000
    lowering.save(program, tmp_path / "model.json")
    model = lowering.load(tmp_path / "model.json", runner=runner)
    assert model(torch.tensor([0.0, 0.5]))[0].tolist() == [5000, 5000.5]
