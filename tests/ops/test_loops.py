"""`while_loop` and `scan` mean the same to the interpreter, the emitters and the oracle."""

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import SCAN, WHILE_LOOP, Block, Graph, Leaf, Node, Ref
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.families.graph.editing import edits
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnsupportedError
from tests.graphs import symptoms, verdict_on


def call(op, result, first, other):
    other = Ref(other) if isinstance(other, str) else other
    return Node(op, {"self": Ref(first), "other": other}, (result,))


def graph_of(node, *inputs):
    leaves = tuple(Leaf(f"x{n}", Array.of(torch.tensor(x))) for n, x in enumerate(inputs))
    arguments = {"operands": tuple(Ref(leaf.id) for leaf in leaves), **node.args}
    return Graph(leaves, (replace(node, args=arguments),), node.results)


def growing(start, factor, limit):
    """while x < limit: x = x * factor"""
    test = Block(("p0", "p1"), (call("lt.Scalar", "v1", "p0", limit),), ("v1",))
    body = Block(("p2", "p3"), (call("mul.Tensor", "v2", "p2", "p3"),), ("v2",))
    return graph_of(Node(WHILE_LOOP, {}, ("v0",), (test, body)), start, factor)


def running_sum():
    """It emits each sum times a fixed operand."""
    nodes = call("add.Tensor", "v2", "p0", "p1"), call("mul.Tensor", "v3", "v2", "p2")
    body = Block(("p0", "p1", "p2"), nodes, ("v2", "v3"))
    node = Node(SCAN, {"carried": 1, "scanned": 1}, ("v0", "v1"), (body,))
    return graph_of(node, [1.0], [[1.0], [2.0], [3.0]], [10.0])


CASES = pytest.mark.parametrize(
    ("graph", "right"),
    [
        (growing(1.0, 3.0, 20), [27.0]),
        (growing(50.0, 3.0, 20), [50.0]),
        (running_sum(), [[7.0], [[20.0], [40.0], [70.0]]]),
    ],
    ids=["three trips", "no trip", "scan"],
)


@CASES
def test_the_interpreter_the_module_and_the_oracle_agree(graph, right):
    FAMILY.validate(graph)
    assert is_sound(graph)
    assert [aten.run_eagerly(graph)[name].tolist() for name in graph.outputs] == right
    assert [x.tolist() for x in to_module(graph)(*aten.input_tensors(graph))] == right
    assert symptoms(verdict_on(graph, *right)) == []
    assert symptoms(verdict_on(graph, *right[:-1], torch.tensor(right[-1]) * 1.001)) != []
    assert graph.nodes[0].op in FAMILY.describe(graph)


@CASES
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torch_export_and_xla_keep_the_loop(graph, right):
    from parityfuzz.targets.xla.target import Xla

    program = torch.export.export(to_module(graph), aten.input_tensors(graph))
    assert graph.nodes[0].op in {str(node.target) for node in program.graph.nodes}
    assert [x.tolist() for x in program.module()(*aten.input_tensors(graph))] == right
    assert [x.numpy().tolist() for x in Xla().run(graph)[0].outputs] == right


@pytest.mark.slow
def test_our_lowering_refuses_a_loop_by_name():
    from parityfuzz.targets.ggml.target import Ggml

    (refusal,) = Ggml().run_packed([running_sum()])
    with pytest.raises(UnsupportedError, match="scan") as exported:
        Ggml().run(running_sum())
    assert list(refusal.ops) == list(exported.value.ops) == [SCAN]


def test_a_loop_whose_end_depends_on_rounding_is_not_judged():
    assert verdict_on(growing(1.0, 0.1**-0.5, 10), 1000.0).inconclusive


def test_an_endless_loop_is_refused():
    assert not is_sound(growing(1.0, 1.0, 20))
    with pytest.raises(BadInputError, match="does not end"):
        FAMILY.validate(growing(1.0, 1.0, 20))


@pytest.mark.parametrize("change", [{"carried": 0}, {"scanned": "1"}, {"rows": 1}])
def test_a_malformed_scan_is_refused(change):
    graph = running_sum()
    (node,) = graph.nodes
    with pytest.raises(BadInputError, match="scan"):
        FAMILY.validate(replace(graph, nodes=(replace(node, args=node.args | change),)))


def test_the_reducer_tries_one_trip_in_place_of_a_loop():
    ((_, flat),) = edits.inlined(growing(1.0, 3.0, 20))
    assert FAMILY.ops(flat) == ("mul",)
    assert aten.run_eagerly(flat)[flat.outputs[0]] == 3
