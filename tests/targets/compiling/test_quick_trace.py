from collections import Counter

import pytest
import torch

from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.targets.compiling.export_shortcuts import EXPORT, ONE_SCAN, QUICK_TRACING
from parityfuzz.targets.compiling.shortcuts import TooHardError, taking

pytestmark = pytest.mark.filterwarnings("ignore")


def decomposed(model, inputs):
    table = torch.export.default_decompositions()
    del table[torch.ops.aten.linear.default]
    return torch.export.export(model, inputs).run_decompositions(table)


def module(forward):
    return type("Model", (torch.nn.Module,), {"forward": forward})()


def test_it_gives_the_graph_that_torch_export_gives():
    def forward(self, x, w):
        y = torch.ops.aten.linear.default(x, w)
        y = torch.ops.aten.softmax.int(y, 0)
        y = torch.ops.aten.matmul.default(torch.ops.aten.t.default(y), x)
        return torch.ops.aten.chunk.default(torch.ops.aten.flatten.using_ints(y), 2)[1:]

    inputs = torch.ones(2, 3), torch.ones(4, 3)
    with taking([ONE_SCAN]):
        real = decomposed(module(forward), inputs)
        with taking([QUICK_TRACING]):
            quick = decomposed(module(forward), inputs)
    assert QUICK_TRACING.gist(quick) == QUICK_TRACING.gist(real)
    assert quick.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
    for program in (quick, real):  # OpenVINO names its ports after these
        assert [n.name for n in program.module().graph.find_nodes(op="placeholder")] == ["x", "w"]
    whole = torch.export.export(module(forward), inputs)
    assert QUICK_TRACING.gist(whole) != QUICK_TRACING.gist(real)


def test_what_it_traces_computes_the_graph_on_other_inputs():
    plan, traced = Plan(4, Odds.parse({"+writes": 0.3, "+rare_values": 0, "+non_finite": 0})), 0
    plan.odds.flavours.update(float16=0, bfloat16=0, boundary=0)
    for seed in range(60):
        graph = draw_graph(RandomDraw(seed), plan, Counter())
        try:
            with taking(EXPORT):
                program = torch.export.export(to_module(graph), aten.input_tensors(graph))
                program = program.run_decompositions({})
        except TooHardError:
            continue
        traced += 1
        consts = [
            program.state_dict[s.target] for s in program.graph_signature.input_specs if s.target
        ]
        seen = torch.fx.Interpreter(program.graph_module).run(
            *consts, *aten.input_tensors(graph, 1)
        )
        expected = to_module(graph)(*aten.input_tensors(graph, 1))
        torch.testing.assert_close(seen, expected, rtol=1e-3, atol=1e-3, equal_nan=True)
    assert traced > 35


def writes_its_input(self, x):
    return (x.to(torch.float32).add_(1),)


def reads_an_alias_after_a_write(self, x):
    y = x + 1
    y[0].mul_(2)
    return (y,)


def has_a_size_from_data(self, x):
    return (x[x > 0],)


@pytest.mark.parametrize(
    "forward", [writes_its_input, reads_an_alias_after_a_write, has_a_size_from_data]
)
def test_it_gives_up_without_a_trace(forward):
    x, real = torch.ones(2, 2), torch.export.export
    with pytest.raises(TooHardError), taking(EXPORT):
        decomposed(module(forward), (x,))
    assert x.eq(1).all()
    assert torch.export.export is real


def test_it_gives_up_on_a_write_that_has_no_functional_name():
    def forward(self, x, mean, var):
        norm = torch.ops.aten._native_batch_norm_legit.default
        return norm(x, None, None, mean, var, False, 0.5, 0.5)[:1]

    inputs = torch.ones(1, 1), torch.ones(1), torch.ones(1)
    with taking(EXPORT), pytest.raises(TooHardError) as raised:
        torch.export.export(module(forward), inputs)
    # Past the limit of recursion, its mode could not be taken off torch's stack again.
    assert not isinstance(raised.value.__cause__, RecursionError)
