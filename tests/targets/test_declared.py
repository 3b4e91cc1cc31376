"""What each target declares agrees with its makers' own words."""

import contextlib
import functools
import math
import runpy
import sys
from importlib.util import find_spec
from unittest import mock

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.graph import Round
from parityfuzz.ops import aten as calls
from parityfuzz.oracles.graph import judge
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.catalog import find_target
from parityfuzz.targets.from_export.openvino import require_exact_products
from tests.graphs import normal, traced

aten = torch.ops.aten
NOT_NEEDED = (
    *("iree", "iree.compiler", "iree.runtime", "iree.turbine", "litert_torch"),
    *("tvm", "tvm.relax.frontend.torch", "coreai.runtime", "coreai_torch", "tract"),
    "ai_edge_litert.interpreter",
)


@functools.cache
def target_of(name):
    """Not started, and not imported, or later tests would get a module that holds the mocks."""
    module, _, kind = find_target(name).factory.partition(":")
    for package in {"onnx", "onnxruntime", "onnxscript"} & {*find_target(name).packages}:
        pytest.importorskip(package)
    with pytest.MonkeyPatch.context() as patch:
        for package in NOT_NEEDED:
            patch.setitem(sys.modules, package, mock.Mock())
        return object.__new__(runpy.run_path(find_spec(module).origin)[kind])


@pytest.mark.parametrize(
    ("name", "error", "is_refusal"),
    [
        ("iree", NotImplementedError("Higher-order operation 'cond' not implemented"), True),
        ("iree", RuntimeError("1:1: error: failed to legalize operation 'torch.aten.mode'"), True),
        ("iree", RuntimeError("1:1: error: 'tensor.cast' op types are cast incompatible"), False),
        ("litert", ValueError("error: failed to legalize operation 'tfl.minimum'"), True),
        ("litert", ValueError("Didn't find op for builtin opcode 'STABLEHLO_SORT'"), True),
        ("litert", ValueError("error: 'func.call' op incorrect number of operands"), False),
        ("coreai", ValueError("unable to handle call function op: target: copy_strided"), True),
        ("tvm", TypeError("Only Op(support_level=10) requires a float input"), False),
        ("tract", RuntimeError("Square does not support I64"), False),  # it made that op itself
        ("tract", RuntimeError("Unsupported DatumType in the public API TDim"), False),
        ("tract", RuntimeError("Unsupported mode"), True),
        ("onnxruntime", RuntimeError("Failed to export. Next steps:\nif unsupported, ..."), False),
        ("onnxruntime", RuntimeError(f"{'a long path ' * 30}: Unsupported type"), True),
    ],
)
def test_a_targets_own_words(name, error, is_refusal):
    expected = UnsupportedError if is_refusal else type(error)
    with pytest.raises(expected), target_of(name).telling_refusals(traced(aten.neg.default, [1])):
        raise error


@pytest.mark.parametrize(
    "name", ["openvino", "openvino-onnx", "litert", "onnxruntime", "tvm", "coreai"]
)
def test_the_usual_ways_to_say_not_supported(name):
    graph = traced(aten.neg.default, [1])
    for words in (
        "Translation for aten::avg_pool2d do not support divisor_override input.",
        "Antialiasing is only supported for the linear mode",
        "Resize doesn't support 5-D inputs",
        "Only constant weights are supported",
        "This kernel supports only one group",
    ):
        with pytest.raises(UnsupportedError), target_of(name).telling_refusals(graph):
            raise RuntimeError(words)


def verdict(name, graph, output, **options):
    observation = (Round(calls.arrays([torch.as_tensor(output)])),)
    return judge(replace(graph, options=options), observation, target_of(name).traits)


@pytest.mark.parametrize("name", ["openvino", "openvino-onnx", "litert"])
def test_a_sum_past_int32_is_open_where_integers_are_narrowed(name):
    graph = traced(lambda x: aten.sum.dim_IntList(x, [1]), [[2**30, 2**30], [2**24, 1]])
    assert verdict(name, graph, [-(2**31), 2**24 + 1]).passed
    assert verdict(name, graph, [-(2**31), 2**24]).failures


def test_litert_converts_as_by_default_and_is_held_to_int64_where_that_is_asked_for():
    graph = traced(aten.sum.default, [2**30, 2**30])
    assert verdict("litert", graph, -(2**31), enable_x64=True).failures
    assert target_of("litert").arguments(graph)["enable_x64"] is False


def test_litert_may_clamp_an_infinite_constant_but_not_an_input():
    graph = traced(aten.minimum.default, [-math.inf, 0.0], normal(2).abs())
    clamped = [torch.finfo(torch.float32).min, 0.0]
    assert verdict("litert", graph, clamped).failures
    held = replace(graph, leaves=(replace(graph.leaves[0], role="buffer"), graph.leaves[1]))
    assert verdict("litert", held, clamped).passed
    assert verdict("litert", held, [0.0, 0.0]).failures
    assert verdict("tvm", held, clamped).failures


@pytest.mark.parametrize("has_vnni", [False, True])
def test_openvino_is_not_held_to_products_that_the_cpu_saturates(monkeypatch, has_vnni):
    monkeypatch.setattr(torch.cpu, "_is_avx2_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: has_vnni)
    dequantize = calls.resolve("dequantize_per_tensor.default")
    graph = traced(
        lambda x, w: aten.mm.default(x, dequantize(w, 0.5, 0, -128, 127, torch.int8)),
        *(torch.ones(1, 1), torch.ones(1, 1, dtype=torch.int8)),
    )
    with contextlib.nullcontext() if has_vnni else pytest.raises(UnsupportedError):
        require_exact_products(graph)
