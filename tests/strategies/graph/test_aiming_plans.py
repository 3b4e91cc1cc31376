from collections import Counter

import pytest

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Node, Ref, TorchConstant
from parityfuzz.cases.plan import Edges, Plan
from parityfuzz.families.base import Feedback
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.baseline.python_changes import python_changes
from parityfuzz.strategies.clues import Clues
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import aiming
from parityfuzz.strategies.graph.seeds.mutants import mutated
from parityfuzz.strategies.graph.seeds.sketch import Blank, Sketch


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("aten_pixel_unshuffle", {"pixel_unshuffle"}),
        ("aten::select_scatter", {"select_scatter"}),
        ("LeakyReluVisitor", {"leaky_relu"}),
        ("fuse_gemm", {"linear", "addmm"}),
        ("aten::unique_consecutive", {"unique_consecutive"}),
    ],
)
def test_a_name_says_which_ops_some_code_is_about(name, ops):
    named = aiming.named_ops(Clues({name: 1.0}))
    assert {op for op, score in named.items() if score == max(named.values())} == ops


def test_most_graphs_of_an_aimed_plan_have_the_op_that_runs_the_line():
    rates = {"": 0.1, "cumsum": 0.9, "relu": 0.1, "add": 0.2}
    plan = aiming.by_example(Plan(), RandomDraw(0), Clues({}), {}, rates, ())
    graphs = [FAMILY.draw(RandomDraw(seed), plan, Counter()) for seed in range(40)]
    assert sum("cumsum" in FAMILY.ops(graph) for graph in graphs) >= 24


def aimed_graphs(name, count, edges=Edges()):  # noqa: B008  (it is frozen)
    clues, usual = Clues({name: 1.0}), FAMILY.plan(RandomDraw(0), Feedback(), None)
    plan = aiming.by_names(usual, RandomDraw(0), clues, aiming.named_ops(clues), {name: 1.0})
    plan = replace(plan, seeds=(), edges=edges)
    return [FAMILY.draw(RandomDraw(seed), plan, Counter()) for seed in range(count)]


@pytest.mark.parametrize("op", ["bincount", "nll_loss"])  # by its schema, and by a relative
def test_an_op_with_no_recipe_is_drawn_where_the_code_names_it(op):
    assert op not in FAMILY.all_ops
    assert sum(op in FAMILY.ops(graph) for graph in aimed_graphs(op, 10)) >= 4


def test_edges_give_valid_calls_that_the_recipe_never_makes():
    graphs = aimed_graphs("gather", 100)
    for graph in graphs[:20]:
        FAMILY.validate(graph)
    forms = set().union(*map(FAMILY.forms, graphs))
    for form in "index: 0 elements", "self: strided", "self: torch.bool":
        assert ("gather", f"gather.default {form}") in forms


def test_a_number_in_the_changed_lines_becomes_an_argument():
    [change] = python_changes(
        "a.py", b"def f(alpha): return 1", b"def f(alpha): return alpha > 41.5"
    )
    assert change.edges == Edges((41.5,), ("alpha",))
    nodes = (node for graph in aimed_graphs("celu", 100, change.edges) for node in graph.nodes)
    assert any(node.args.get("alpha") == 41.5 for node in nodes)


def test_an_overload_with_arguments_of_its_own_is_drawn():
    ops = {node.op for graph in aimed_graphs("view_copy", 100) for node in graph.nodes}
    assert "view_copy.dtype" in ops


def test_a_seed_whose_call_names_a_layout_gives_a_valid_mutant():
    arguments = {"self": Ref("x0"), "layout": TorchConstant("strided")}
    node = Node("_to_copy.default", arguments, ("v1",))
    sketch = Sketch({"x0": Blank((3,), "float32", False, 0, 1)}, (node,), ("v1",))
    assert mutated(RandomDraw(0), Plan(), Counter(), sketch, 0).finish().nodes[0].args == arguments
