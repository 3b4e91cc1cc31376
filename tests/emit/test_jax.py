"""The JAX reference means what torch means, or refuses."""

import re
from collections import Counter
from pathlib import Path

import jax
import pytest
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cases.graph import COND, CONTROL, Block, Graph, Leaf, Node, Ref, Round
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.emit.jax import InexpressibleError, translate
from parityfuzz.emit.jax.translation import RULES
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.oracles.graph.jax_opinion import second_opinion
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import ALL_OPS, draw_graph
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.xla.target import JaxAdapter, Xla
from tests.graphs import normal, traced

A = torch.ops.aten
NAN, INF = float("nan"), float("inf")
X0, X1, V0, V1 = map(Ref, ("x0", "x1", "v0", "v1"))
NOT_TRANSLATED = ("uncommon", "complex64", "quantized", "dynamic")
UNUSUAL = {"+rare_values": 0.6, "+non_finite": 0.2, "+exact": 0.3, "+writes": 0.2, "+cond": 0.1}


def one_op(op, *tensors, results=1, **args):
    leaves = tuple(Leaf(f"x{i}", Array.of(tensor)) for i, tensor in enumerate(tensors))
    ids = tuple(f"v{i}" for i in range(results))
    return Graph(leaves, (Node(op, {"self": X0} | args, ids),), ids)


def verdict(graph, target=None):
    target = target or Xla()
    return FAMILY.judge(graph, target.run(graph), target.traits)


def drawn(seeds):
    return (draw_graph(RandomDraw(seed), Plan(2, Odds.parse(UNUSUAL)), Counter()) for seed in seeds)


def test_drawn_graphs_agree_with_torch():
    compared = 0
    for seed, graph in enumerate(drawn(range(40))):
        graph = replace(graph, options={"spelling": ("numpy", "lax")[seed % 2]})
        try:
            found = verdict(graph)
        except UnsupportedError:
            continue
        assert not found.failures, FAMILY.describe(graph)
        compared += found.compared
    assert compared >= 30


def test_drawn_graphs_trace_to_the_shapes_and_dtypes_of_torch():
    count = 0
    for graph in drawn(range(1000, 1300)):
        try:
            translation = translate(graph)
        except InexpressibleError:
            continue
        with translation.function() as model:
            seen = jax.eval_shape(model, *translation.inputs(0))
        values = aten.run_eagerly(graph)
        right = [Array.of(values[name]) for name in graph.outputs]
        assert [(x.shape, x.dtype.name) for x in seen] == [(x.shape, x.dtype) for x in right]
        count += 1
    assert count >= 280  # the others have a form that JAX lacks


@pytest.mark.parametrize(
    "graph",
    [
        one_op("sign.default", torch.tensor([NAN, -0.0, -2.0])),
        one_op("pow.Tensor_Scalar", torch.tensor([-INF, 4.0]), exponent=0.5),
        one_op(
            "pow.Tensor_Tensor", torch.tensor([3, -1, 2]), torch.tensor([4, -3, -1]), exponent=X1
        ),
        one_op("add.Tensor", torch.tensor([1, 255], dtype=torch.uint8), other=-2),
        one_op("mul.Tensor", torch.tensor([3], dtype=torch.int32), other=0.5),
        one_op("div.Tensor_mode", torch.tensor([-7, 7]), other=2, rounding_mode="trunc"),
        one_op("var.correction", torch.tensor([1.0, 2.0]), correction=2),
        one_op("cummax.default", torch.tensor([1.0, 1.0, NAN, 2.0]), results=2, dim=0),
        one_op("median.default", torch.tensor([1.0, NAN, 2.0, 3.0])),
        one_op(
            "sort.stable", torch.tensor([1.0, NAN, 1.0]), results=2, stable=True, descending=True
        ),
    ],
    ids=lambda graph: graph.nodes[0].op,
)
def test_where_numpy_and_torch_differ_it_follows_torch(graph):
    values = aten.run_eagerly(graph)
    for name, seen in zip(graph.outputs, Xla().run(graph)[0].outputs, strict=True):
        torch.testing.assert_close(seen.torch(), values[name], rtol=0, atol=0, equal_nan=True)


def test_a_write_to_a_view_reaches_every_alias():
    nodes = (
        Node("t.default", {"self": X0}, ("v0",)),
        Node("select.int", {"self": X0, "dim": 1, "index": 1}, ("v1",)),
        Node("mul_.Tensor", {"self": V1, "other": 10}, ("v2",)),
    )
    graph = Graph((Leaf("x0", Array.of(torch.arange(4.0).view(2, 2))),), nodes, ("x0", "v0", "v1"))
    seen = [array.numpy().tolist() for array in Xla().run(graph)[0].outputs]
    assert seen == [[[0, 10], [2, 30]], [[0, 2], [10, 30]], [10, 30]]


@pytest.mark.parametrize(
    ("view", "line"),
    [
        (lambda x: A.slice.Tensor(x, 0, 1), "x0 = x0.at[1:].add("),
        (lambda x: A.select.int(A.slice.Tensor(x, 1, 0, 4, 2), 0, 1), "x0.at[1, :3:2].add("),
        (lambda x: A.slice.Tensor(A.t.default(x), 0, 2), "x0.at[:, 2:].set(v3.transpose(1, 0))"),
        (lambda x: A.view.default(x, [2, 6]), "x0 = v2.reshape((3, 4))"),
        (lambda x: A.diagonal.default(x, 1), "x0.ravel().at[np.array([1, 6, 11]"),
    ],
)
def test_a_write_to_a_part_is_an_update_at_that_part(view, line):
    x = torch.arange(12.0).view(3, 4)
    graph = traced(lambda x: (A.add_.Tensor(view(x), 100), x), x)
    translation, values = translate(graph), aten.run_eagerly(graph)
    assert line in translation.body
    with translation.function() as model:
        seen = jax.jit(model)(*translation.inputs(0))
    assert [y.tolist() for y in seen] == [values[name].tolist() for name in graph.outputs]


def test_a_window_of_lax_takes_in_the_holes_and_the_crop_before_it():
    def spaced_sums(x):
        spaced = A.slice_scatter.default(A.full.default([7], 0.0), x, 0, None, None, 2)
        windows = A.unfold.default(A.constant_pad_nd.default(spaced, [-1, 2]), 0, 3, 1)
        return A.sum.dim_IntList(windows, [-1])

    graph = traced(spaced_sums, [1.0, 2.0, 4.0, 8.0])
    _, line, _ = translate(graph, in_lax=True).body.splitlines()
    assert line.endswith("lax.add, (3,), (1,), [(-1, 2)], base_dilation=(2,))")
    assert verdict(replace(graph, options={"spelling": "lax"})).passed


def test_cond_takes_each_branch_in_its_round():
    branches = tuple(
        Block(
            (f"{letter}0",),
            (Node(op, {"self": Ref(f"{letter}0")}, (f"{letter}1",)),),
            (f"{letter}1",),
        )
        for letter, op in (("a", "neg.default"), ("b", "square.default"))
    )
    yes, no = Array.of(torch.tensor(True)), Array.of(torch.tensor(False))
    leaves = Leaf("x0", yes, reruns=(no,)), Leaf("x1", Array.of(torch.tensor(3.0)))
    graph = Graph(
        leaves, (Node(COND, {"pred": X0, "operands": (X1,)}, ("v0",), branches),), ("v0",)
    )
    assert [seen.outputs[0].numpy().item() for seen in Xla().run(graph)] == [-3, 9, -3]


def test_a_shape_that_depends_on_values_is_refused_by_name():
    with pytest.raises(UnsupportedError) as refusal:
        Xla().run(one_op("nonzero.default", torch.ones(2)))
    assert refusal.value.ops == ("nonzero",)


def test_an_id_cannot_carry_code():
    name = "x0=print('run')"
    with pytest.raises(BadInputError):
        translate(Graph((Leaf(name, Array.of(torch.ones(1))),), (), (name,)))


@pytest.mark.parametrize("size", [3, 300])
def test_the_script_holds_its_consts(size):
    weight = torch.linspace(-1, 1, size).bfloat16()
    weight[0] = INF
    leaves = Leaf("x0", Array.of(torch.ones(size))), Leaf("x1", Array.of(weight), "buffer", "'{a}")
    graph = Graph(leaves, (Node("mul.Tensor", {"self": X0, "other": X1}, ("v0",)),), ("v0",))
    source, scope = Xla().repro(graph), {}
    exec(source, scope)
    assert scope["run_model"](leaves[0].value.numpy())[0].tolist() == weight.tolist()
    assert "parityfuzz" not in source


ADAPTERS = """
import jax

def honest(function, inputs):
    return jax.jit(function)(*inputs)

def halved(function, inputs):
    return function(*(x.astype("float16").astype(x.dtype) for x in inputs))

def refusing(function, inputs):
    raise NotImplementedError("not today")
"""


def test_a_users_adapter_passes_fails_or_refuses(tmp_path):
    (path := tmp_path / "users_jax.py").write_text(ADAPTERS)
    graph = one_op("argsort.default", torch.tensor([1.0002, 1.0001]))
    assert verdict(graph, JaxAdapter(str(path), "honest")).passed
    assert verdict(graph, JaxAdapter(str(path), "halved")).failures
    with pytest.raises(UnsupportedError, match="not today"):
        JaxAdapter(str(path), "refusing").run(graph)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.ops.aten.std.correction(x, [1], correction=0),
        lambda x: torch.ops.aten.std_mean.correction(x, [1], correction=0),
        lambda x: torch.ops.aten.linalg_vector_norm.default(x, 2, [1]),
        lambda x: torch.ops.aten.linalg_vector_norm.default(x, 0.5, [1]),
    ],
)
def test_a_root_of_zero_has_the_gradient_that_torch_gives_it(function):
    graph = traced(function, [[0.0, 0.0], [0.0, 2.0], [3.0, 3.0]])
    assert verdict(replace(graph, features=("gradients",))).passed


@pytest.mark.parametrize("op", ["softplus", "elu", "celu", "detach"])
def test_neither_a_branch_that_is_not_taken_nor_a_detached_value_adds_to_a_gradient(op):
    function = getattr(torch.ops.aten, op).default
    graph = traced(lambda x: torch.ops.aten.add.Tensor(function(x), x), [-1.0, 200.0])
    assert verdict(replace(graph, features=("gradients",))).passed


def test_a_query_that_sees_no_key_has_a_finite_gradient():
    attention = torch.ops.aten.scaled_dot_product_attention.default
    mask = [[True, False], [False, False]]
    graph = traced(lambda x, seen: attention(x, x, x, seen), normal(1, 2, 3), mask)
    assert verdict(replace(graph, features=("gradients",))).passed


def test_the_padding_row_of_an_embedding_has_no_gradient():
    graph = traced(lambda x, i: torch.ops.aten.embedding.default(x, i, 1), normal(3, 2), [1, 2, 1])
    assert verdict(replace(graph, features=("gradients",))).passed


def test_a_derivative_that_jax_lacks_is_a_refusal():
    pool = torch.ops.aten.max_pool2d.default
    graph = traced(lambda x: pool(x, [2, 2], [1, 1], [0, 0], [2, 1]), normal(1, 1, 4, 4))
    with pytest.raises(UnsupportedError, match="VJP not implemented"):
        verdict(replace(graph, features=("gradients",)))


def opinion(graph, seen):
    (failure,) = FAMILY.judge(graph, (Round((Array.of(seen),)),), Xla.traits).failures
    return failure, second_opinion(graph, failure)


def test_the_second_opinion_takes_the_side_that_is_right():
    x = torch.tensor([1.0, 2.0])
    failure, said = opinion(
        one_op("gelu.default", x), torch.nn.functional.gelu(x, approximate="tanh")
    )
    assert "sides with the reference" in said
    assert "sides with the target" in second_opinion(
        one_op("gelu.default", x, approximate="tanh"), failure
    )
    assert "sides with neither" in second_opinion(one_op("neg.default", x), failure)


def test_the_second_opinion_says_when_it_has_none():
    _, said = opinion(one_op("i0.default", torch.ones(1)), torch.zeros(1))
    assert said == "No second opinion: the JAX reference has no i0."


def test_the_drawn_ops_without_a_rule_are_those_that_the_docs_list():
    known = {name.partition(".")[0] for name in RULES} | CONTROL.keys()
    common = (name for name in ALL_OPS if RECIPES[name].flavour not in NOT_TRANSLATED)
    lacking = {name for name in common if not {name, name.removesuffix("_")} & known}
    page = (Path(__file__).parents[2] / "docs/compilers.md").read_text()
    listed = page.partition("These common ops have none either:")[2].partition(".\n")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == lacking
