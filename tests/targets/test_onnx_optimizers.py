"""An optimizer answers for a model that the runtime took before it, and refuses after it."""

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.sandbox.session import Session
from parityfuzz.targets.base import UnsupportedError
from tests.graphs import traced

aten = torch.ops.aten
INTEGERS = torch.ones(2, 2, dtype=torch.int32)
LACKS_A_KERNEL = traced(aten.relu.default, INTEGERS.long())


def integer_linear():
    """OnnxSlim fuses it into a Gemm, for which ONNX Runtime has no integer kernel."""
    graph = traced(
        lambda x, weight, bias: aten.add.Tensor(aten.matmul.default(x, weight), bias),
        *(INTEGERS, INTEGERS, INTEGERS[0]),
    )
    x, *weights = graph.leaves
    return replace(graph, leaves=(x, *(replace(leaf, role="parameter") for leaf in weights)))


def test_a_kernel_that_only_the_optimized_model_needs_is_a_finding():
    pytest.importorskip("onnxslim")
    with Session("onnxslim") as session:
        [failure] = session.fresh_verdict(integer_linear()).failures
        assert (failure.kind, failure.stage, "Gemm" in failure.message) == ("error", "load", True)
        assert "NOT_IMPLEMENTED" in session.fresh_verdict(LACKS_A_KERNEL).unsupported


def test_so_it_is_for_the_optimizers_of_the_target_onnxruntime(monkeypatch):
    module = pytest.importorskip("parityfuzz.targets.onnxruntime.target")
    monkeypatch.setattr(module.OnnxRuntime, "_warm_up", lambda self: None)  # it takes seconds
    monkeypatch.setattr("onnxscript.optimizer.optimize", pytest.importorskip("onnxslim").slim)
    target = module.OnnxRuntime()
    options = {"exporter": False, "rewrite": True}
    with pytest.raises(Exception, match="Gemm") as raised:
        target.run(replace(integer_linear(), options=options))
    assert not isinstance(raised.value, UnsupportedError)
    with pytest.raises(UnsupportedError):
        target.run(replace(LACKS_A_KERNEL, options=options))
