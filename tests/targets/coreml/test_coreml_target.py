"""The coreml target on the real converter."""

import tempfile

import pytest
import torch
from coremltools.converters.mil.mil.block import InvalidBlockStateError
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import COND, Block, Graph, Leaf, Node, Ref, Size
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.after_export.coreml_compress import CoreMLCompress
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.coreml.mil.program import OPS
from parityfuzz.targets.coreml.target import CoreML

X0, X1, X2, V0 = map(Ref, ("x0", "x1", "x2", "v0"))
TRACE = {"frontend": "trace"}


@pytest.fixture(scope="module")
def target():
    return CoreML()


def graph(tensors, *calls, inputs=9, **options):
    leaves = tuple(
        Leaf(f"x{i}", Array.of(tensor), "input" if i < inputs else "parameter")
        for i, tensor in enumerate(tensors)
    )
    nodes = tuple(Node(op, args, (f"v{i}",)) for i, (op, args) in enumerate(calls))
    return Graph(leaves, nodes, nodes[-1].results, options=options)


def offset_minus_matmul(**options):
    return graph(
        [torch.arange(6.0).view(1, 1, 2, 3), torch.arange(12.0).view(3, 4), torch.arange(1.0, 5)],
        ("matmul.default", {"self": X0, "other": X1}),
        ("sub.Tensor", {"self": X2, "other": V0}),
        inputs=1,
        **options,
    )


SUB_ALPHA = graph(
    [torch.arange(4.0), torch.ones(4)], ("sub.Tensor", {"self": X0, "other": X1, "alpha": 3})
)
FLOOR_DIVIDE = graph(
    torch.tensor([[9, -9, 4], [2, 4, 3]], dtype=torch.int32),
    ("floor_divide.default", {"self": X0, "other": X1}),
)


def verdict(target, case):
    with target.shortcuts():
        return FAMILY.judge(case, target.run(case), target.traits)


@pytest.mark.parametrize(
    ("case", "right", "symptom"),
    [
        (SUB_ALPHA, [-3, -2, -1, 0], "wrong values"),
        (FLOOR_DIVIDE, [4, -3, 1], "wrong dtype"),
        (offset_minus_matmul(), [-19, -21, -23, -25, -55, -66, -77, -88], "wrong values"),
    ],
)
def test_live_bugs_of_the_converter_fail(target, case, right, symptom):
    assert aten.run_eagerly(case)[case.outputs[0]].flatten().tolist() == right
    assert [failure.symptom for failure in verdict(target, case).failures] == [symptom]


def test_switching_the_optimizations_off_cures_a_fusion_bug(target):
    assert verdict(target, offset_minus_matmul(optimize=False)).passed


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"precision": "float16"}, {"deployment": "iOS18"}, {"core_aten": True}),
        *(TRACE, TRACE | {"precision": "float16", "deployment": "iOS18"}),
    ],
)
def test_a_sound_graph_passes_and_leaves_no_package(target, options, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    case = graph(
        [torch.linspace(-1, 1, 50).view(1, 2, 5, 5), torch.linspace(0, 1, 54).view(3, 2, 3, 3)],
        ("conv2d.default", {"input": X0, "weight": X1, "padding": (1, 1)}),
        ("silu.default", {"self": V0}),
        inputs=1,
        **options,
    )
    assert verdict(target, case).passed
    assert not [path for path in tmp_path.iterdir() if "torchinductor" not in path.name]


@pytest.mark.parametrize(
    ("tensor", "op", "reason", "ops"),
    [
        (torch.ones(2), "lgamma.default", "Unsupported fx node", ("lgamma",)),
        (torch.ones(2, dtype=torch.int8), "abs.default", "int8", ()),
        (torch.ones(0), "abs.default", "empty", ()),
        (torch.ones(2).half(), "abs.default", "deployment target", ()),
    ],
)
def test_a_stated_limit_is_a_refusal(target, tensor, op, reason, ops):
    with pytest.raises(UnsupportedError, match=reason) as refusal:
        verdict(target, graph([tensor], (op, {"self": X0})))
    assert refusal.value.ops == ops


def test_a_matrix_norm_that_it_does_not_define_is_a_refusal(target):
    with pytest.raises(UnsupportedError, match="not defined"):
        verdict(target, graph([torch.ones(2, 2)], ("linalg_norm.default", {"self": X0, "ord": 2})))


def test_a_size_that_cannot_be_symbolic_is_a_refusal(target):
    attention = "scaled_dot_product_attention.default", dict.fromkeys(("query", "key", "value"), X0)
    leaf = Leaf("x0", Array.of(torch.ones(1, 2, 3)), reruns=(Array.of(torch.ones(1, 2, 4)),))
    with pytest.raises(UnsupportedError, match="cannot be symbolic"):
        target.run(replace(graph([], attention), leaves=(leaf,), features=("dynamic",)))


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="torch itself forbids them")
def test_arguments_that_it_forbids_together_are_a_refusal(target):
    operands = dict.fromkeys(("query", "key", "value", "attn_mask"), X0) | {"is_causal": True}
    with pytest.raises(UnsupportedError, match="cannot be provided"):
        target.run(
            graph([torch.ones(1, 1, 2, 2)], ("scaled_dot_product_attention.default", operands))
        )


def test_an_op_that_the_evaluator_lacks_is_a_refusal(target, monkeypatch):
    monkeypatch.delitem(OPS, "sub")
    with pytest.raises(UnsupportedError, match="evaluator lacks sub"):
        verdict(target, SUB_ALPHA)


def test_float16_precision_narrows_float64_too(target):
    x = torch.tensor([8500.0], dtype=torch.float64)
    case = graph([x], ("clip.default", {"self": X0, "min": 1}), precision="float16")
    assert verdict(target, case).passed


def test_a_stumble_of_the_converter_is_no_refusal(target):
    with pytest.raises(AttributeError, match="asinh"):
        verdict(target, graph([torch.ones(2)], ("asinh.default", {"self": X0})))


def test_the_script_runs_alone_even_on_ops_that_it_does_not_carry(target):
    other = graph([torch.arange(4.0)], ("mul.Tensor", {"self": X0, "other": 3}))
    scope = {}
    with target.shortcuts():
        source = target.repro(SUB_ALPHA)
        exec(source, scope)
        for case, converted in (SUB_ALPHA, [-1, 0, 1, 2]), (other, [0, 3, 6, 9]):
            inputs = aten.input_tensors(case)
            (seen,) = scope["compile_model"](to_module(case), inputs)(*inputs)
            assert seen.tolist() == converted
    assert "parityfuzz" not in source
    assert list(scope["OPS"]) == ["sub"]


def test_a_case_that_names_no_frontend_is_exported(target):
    assert verdict(target, SUB_ALPHA).failures
    with pytest.raises(UnsupportedError, match="SUB does not support scale factor"):
        verdict(target, replace(SUB_ALPHA, options=TRACE))


def test_a_bug_of_the_trace_path_alone_shows_in_a_script_that_runs_alone(target):
    case = graph([torch.ones(2)], ("chunk.default", {"self": X0, "chunks": 1}))
    assert verdict(target, case).passed
    scope = {}
    with target.shortcuts():
        exec(target.repro(replace(case, options=TRACE)), scope)
        with pytest.raises(TypeError, match="not iterable"):
            scope["compile_model"](to_module(case), aten.input_tensors(case))


def branch(op, parameter, result):
    return Block((parameter,), (Node(op, {"self": Ref(parameter)}, (result,)),), (result,))


BRANCHES = branch("abs.default", "p0", "v1"), branch("neg.default", "p1", "v2")
BRANCHING = Graph(
    (Leaf("x0", Array.of(torch.tensor([True]))), Leaf("x1", Array.of(torch.ones(2)))),
    (Node(COND, {"pred": X0, "operands": (X1,)}, ("v0",), BRANCHES),),
    ("v0",),
)
PAIR = [torch.ones(2), torch.ones(2)]


@pytest.mark.parametrize(
    ("case", "reason", "ops"),
    [
        (BRANCHING, "only one branch", (COND,)),
        (graph(PAIR, ("add_.Tensor", {"self": X1, "other": X0}), inputs=1), "own weights", ()),
        (graph(PAIR, ("elu.default", {"self": X0})), "never make this call", ()),
        (graph(PAIR, ("elu.default", {"self": X0, "alpha": 1.0, "scale": 2})), "never make", ()),
        (graph(PAIR, ("lgamma.default", {"self": X0})), "not implemented", ("lgamma",)),
        (graph(PAIR, ("round.decimals", {"self": X0, "decimals": 1})), "overload", ("round",)),
        (graph([torch.ones(2).half()], ("abs.default", {"self": X0})), "deployment target", ()),
    ],
)
def test_a_limit_of_the_trace_path_is_a_refusal(target, case, reason, ops):
    with pytest.raises(UnsupportedError, match=reason) as refusal:
        verdict(target, replace(case, options=TRACE))
    assert refusal.value.ops == ops


def stateful(inputs, state, *calls, **options):
    """`inputs` holds the values of each input in each call. The state is the leaf after them."""
    leaves = [
        Leaf(f"x{n}", Array.of(first), reruns=tuple(map(Array.of, later)))
        for n, (first, *later) in enumerate(inputs)
    ]
    leaves.append(Leaf(f"x{len(inputs)}", Array.of(state), "buffer"))
    features = ("dynamic", "state") if leaves[-2].value.shape != inputs[-1][1].shape else ("state",)
    case = graph([], *calls, deployment="iOS18", **options)
    return replace(case, leaves=tuple(leaves), features=features)


STEPS = [torch.full((2, 1), 0.1 * n) for n in (1, 2, 3)]
MASKS = [torch.zeros(n) for n in (2, 3, 4)]
TOTAL = stateful(
    [STEPS],
    torch.ones(2, 1),
    ("add_.Tensor", {"self": X1, "other": X0}),
    ("neg.default", {"self": V0}),
)
CACHE = stateful(
    [STEPS, MASKS],
    torch.ones(2, 6),
    ("slice.Tensor", {"self": X2, "dim": 1, "start": Size("x1", 0, "n - 1"), "end": Size("x1", 0)}),
    ("copy_.default", {"self": V0, "src": X0}),
    ("sum.default", {"self": X2}),
)


@pytest.mark.parametrize("case", [TOTAL, CACHE], ids=["total", "cache"])
def test_state_lasts_from_call_to_call_also_in_a_script(target, case):
    case, scope = replace(case, options=case.options | TRACE), {}
    with target.shortcuts():
        observation = target.run(case)
        exec(target.repro(case), scope)
        shapes = sizes.dynamic_shapes(case)
        run = scope["compile_model"](
            to_module(case), aten.input_tensors(case), dynamic_shapes=shapes
        )
    assert FAMILY.judge(case, observation, target.traits).passed
    assert len({seen.buffers_after for seen in observation}) == 3
    for index, seen in enumerate(observation):
        assert aten.arrays(run(*aten.input_tensors(case, index))) == seen.outputs


def test_an_exported_state_is_judged_as_float16_and_no_more_loosely(target):
    with target.shortcuts():
        first, second, third = target.run(TOTAL)
    assert FAMILY.judge(TOTAL, (first, second, third), target.traits).passed
    drifted = replace(third, buffers_after=aten.arrays(third.buffers_after[0].torch() * 1.05))
    assert FAMILY.judge(TOTAL, (first, second, drifted), target.traits).failures


def test_a_traced_copy_over_a_whole_state_is_a_finding(target):
    calls = ("copy_.default", {"self": X1, "src": X0}), ("neg.default", {"self": X1})
    with pytest.raises(ValueError, match="No matching select or slice"):
        verdict(target, stateful([STEPS], torch.ones(2, 1), *calls, **TRACE))


def test_a_state_of_integers_is_a_refusal(target):
    counts = [step.int() for step in STEPS]
    case = stateful([counts], counts[0], ("add_.Tensor", {"self": X1, "other": 1}))
    with pytest.raises(UnsupportedError, match="not in int32"):
        verdict(target, case)


class Unchanged(torch.nn.Module):
    def forward(self, x):
        return (x,)


def test_a_trace_that_torch_gets_wrong_never_reaches_the_converter(target, monkeypatch):
    monkeypatch.setattr(torch.jit, "trace", lambda *_, **__: Unchanged())
    with pytest.raises(UnsupportedError, match="changes what the graph computes"):
        verdict(target, graph([torch.ones(2)], ("neg.default", {"self": X0}), **TRACE))


def test_what_one_frontend_refuses_is_still_tried_on_the_other(target):
    exported = graph([torch.ones(2)], ("lgamma.default", {"self": X0}))
    for _ in range(3):
        target.run_packed([exported])
    assert "each time before" in str(target.run_packed([exported] * 2)[0])
    assert "not implemented" in str(target.run_packed([replace(exported, options=TRACE)] * 2)[0])


@pytest.mark.parametrize("options", [{}, TRACE])
def test_lowered_ops_are_those_of_the_frontend_without_plumbing(target, options):
    def lowered(op):
        case = graph([torch.ones(2, dtype=torch.int32)], (op, {"self": X0, "other": 1}), **options)
        return set(target.lowered_ops(case))

    assert lowered("floor_divide.default") == {"floor_div"}
    assert lowered("remainder.Scalar") == {"floor_div", "mul", "sub"}


def test_the_fast_path_sees_a_pass_that_breaks_the_program(target, monkeypatch):
    def unlink(self, program):
        *_, last = program.functions["main"].operations
        last.x.remove_child_op(last)

    monkeypatch.setattr(type(PASS_REGISTRY["common::fuse_prelu"]), "apply", unlink)
    case = graph(PAIR, ("abs.default", {"self": X0}), ("sin.default", {"self": V0}))
    with pytest.raises(InvalidBlockStateError) as error:
        target.run_quickly(case)
    # Just after that pass, and not when a later one stumbles over the program.
    assert error.traceback[-4].locals["pass_name"] == "common::fuse_prelu"


def test_a_constant_that_the_converter_folds_may_be_compressed_like_a_weight():
    case = graph(
        [torch.tensor([6.0])],
        ("ones.default", {"size": (16, 1)}),
        ("cumsum.default", {"self": V0, "dim": 0}),
        ("add.Tensor", {"self": X0, "other": Ref("v1")}),
        method="palettize",
        nbits=3,
    )
    compress = CoreMLCompress()
    (seen,) = compress.run_quickly(case)
    assert len(seen.outputs[0].torch().unique()) == 8
    assert not FAMILY.judge(case, (seen,), compress.traits).failures
    wrong = replace(seen, outputs=aten.arrays(seen.outputs[0].torch().flip(0)))
    assert FAMILY.judge(case, (wrong,), compress.traits).failures


def test_an_older_releases_word_for_an_unknown_op_is_a_refusal(target):
    def refuses(words):
        return any(refusal.reason(RuntimeError(words)) for refusal in target.refusals)

    assert refuses("PyTorch convert function for op 'x' not implemented.")
    assert not refuses("an unsupported state was reached")
