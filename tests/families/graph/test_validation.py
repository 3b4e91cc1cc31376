import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import COND, Block, Graph, Layout, Leaf, Node, Ref
from parityfuzz.families.graph import FAMILY
from parityfuzz.families.graph.validation import MAX_NODES

X = Leaf("x0", Array.of(torch.ones(2, 3)))
NEG = Node("neg.default", {"self": Ref("x0")}, ("v0",))


def of(op, **args):
    return Graph((X,), (Node(op, args, ("v0",)),), ("v0",))


def with_leaf(**changes):
    return Graph((replace(X, **changes),), (NEG,), ("v0",))


def nested(depth):
    node = NEG
    for _ in range(depth):
        block = Block(("x0",), (node,), ("v0",))
        node = Node(COND, {"pred": True, "operands": (Ref("x0"),)}, ("v0",), (block, block))
    return Graph((X,), (node,), ("v0",))


COUNTS = Leaf("x0", Array.of(torch.tensor([10**12])))
BAD = {
    "not a pure": of("from_file.default", filename="data.bin"),
    "not an ATen op": of("system.default"),
    "it is random": of("dropout.default", input=Ref("x0"), p=0.5, train=True),
    "has no argument": of("neg.default", self=Ref("x0"), extra=1),
    "not defined": of("neg.default", self=Ref("x9")),
    "defined twice": Graph((X,), (NEG, NEG), ("v0",)),
    "not a value id": Graph((replace(X, id="x0; pass"),), (), ("x0; pass",)),
    "no outputs": Graph((X,), (NEG,), ()),
    "torch rejects": of("mm.default", self=Ref("x0"), mat2=Ref("x0")),
    "layout": with_leaf(layout=Layout((0, 0))),
    "leaf 'x0' has more than": with_leaf(layout=Layout(offset=10**12)),
    "between rounds": with_leaf(reruns=(Array.of(torch.ones(2)),)),
    "unknown dtype": with_leaf(value=Array("load", (1,), b"")),
    "already taken": with_leaf(role="buffer", name="forward"),
    "nodes": Graph((X,), (NEG,) * (MAX_NODES + 1), ("v0",)),
    "deep": nested(5),
    "full.default would make": of("full.default", size=(10**12,), fill_value=1),
    "arange.start_step would make": of("arange.start_step", start=0, end=1, step=1e-12),
    "repeat.default would make": of("repeat.default", self=Ref("x0"), repeats=(10**6, 10**6)),
    "bincount.default would make": replace(
        of("bincount.default", self=Ref("x0")), leaves=(COUNTS,)
    ),
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_graph_is_refused_with_its_cause(words):
    with pytest.raises(BadInputError, match=words):
        FAMILY.validate(BAD[words])


def test_a_good_graph_is_accepted_and_listed():
    graph = of("sum.dim_IntList", self=Ref("x0"), dim=(0,))
    FAMILY.validate(graph)
    FAMILY.validate(nested(4))
    assert FAMILY.describe(graph).splitlines()[1:] == [
        "v0: float32[3] = sum(x0, dim=[0])",
        "return v0",
    ]
    assert FAMILY.diagram(graph) == (("x0: float32[2, 3]", ()), ("sum: float32[3]", (0,)))
