from collections import Counter

import pytest

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.emit.torch_module import const_name, to_module
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.targets import UnsupportedError
from parityfuzz.targets.compiling.packing import PackingTarget, merge
from parityfuzz.targets.graph_runs import observe_rounds


class Eager(PackingTarget):
    """Refuses `tan`, and `sinh` without saying so."""

    def __init__(self, refuses=True):
        super().__init__()
        self.compiles, self.refuses = 0, refuses

    def run(self, case):
        self.compiles += 1
        names = {node.name for node in case.nodes}
        if self.refuses and names & {"tan", "sinh"}:
            raise UnsupportedError("refused", names & {"tan"})
        return observe_rounds(case, to_module(case), shows_inputs=True)

    def repro(self, case):
        return ""


def unary(name, value=1.0):
    node = Node(f"{name}.default", {"self": Ref("x0")}, ("v0",))
    return Graph((Leaf("x0", Array.of([value])),), (node,), ("v0",))


def drawn(seed):
    weights = {"+writes": 0.3, "+cond": 0.3, "+many_consts": 0.5, "=reruns": seed % 3}
    return draw_graph(RandomDraw(seed), Plan(odds=Odds.parse(weights)), Counter())


@pytest.mark.parametrize("first", range(0, 96, 16))
def test_a_pack_observes_what_each_graph_does_alone(first):
    graphs, target = [drawn(seed) for seed in range(first, first + 16)], Eager(refuses=False)
    assert len({graph.rounds for graph in graphs}) > 1
    packed = target.run_packed(graphs)
    assert target.compiles == 1
    assert packed == [target.run(graph) for graph in graphs]


def test_consts_keep_their_drawn_names_unless_these_are_taken():
    def const(name, value):
        return Graph((Leaf("c0", Array.of([value]), "buffer", name),), (), ("c0",))

    merged = merge([const("w", 0), const("w_2", 1), const("w", 2), const("", 3), const("v3", 4)])
    names = [const_name(leaf) for leaf in merged.consts]
    assert names[:2] == ["w", "w_2"] and len(set(names)) == 5
    assert aten.arrays(to_module(merged)()) == tuple(Array.of([i]) for i in range(5))


@pytest.mark.parametrize(("refused", "compiles"), [("tan", 3), ("sinh", 7)])
def test_a_refused_graph_does_not_void_its_pack(refused, compiles):
    graphs, target = [unary("neg", i) for i in range(8)], Eager()
    graphs[5] = unary(refused)
    outcomes = target.run_packed(graphs)
    assert target.compiles == compiles
    assert isinstance(outcomes.pop(5), UnsupportedError)
    assert [o[0].outputs[0].numpy()[0] for o in outcomes] == [0, -1, -2, -3, -4, -6, -7]


def test_an_op_that_is_always_refused_is_learnt_but_a_lone_graph_is_still_tried():
    target, pack = Eager(), [unary("neg"), unary("tan"), unary("abs")]
    for _ in range(3):
        target.run_packed(pack)
    target.compiles = 0
    assert target.run_packed(pack)[1].ops == ("tan",)
    assert target.compiles == 1
    target.refuses = False
    assert target.run_packed([unary("tan")]) == [target.run(unary("tan"))]
    assert not isinstance(target.run_packed(pack)[1], UnsupportedError)
