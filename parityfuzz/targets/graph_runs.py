"""What the graph targets share: running one compiled graph on every round of inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import ALIASING, GRADIENTS, STATE
from parityfuzz.cases.verdict import Control
from parityfuzz.emit.torch_module import const_name, to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.ops.calls import gradients_of, shared_storages
from parityfuzz.ops.dtypes import ON_REQUEST
from parityfuzz.ops.layouts import relaid
from parityfuzz.targets.base import stage
from parityfuzz.targets.layouts import layout_at

# Where compiling is the cost: more inputs for each compile, and no graph that takes a timeout.
SLOW_COMPILER = {"=reruns": 3.0, "=max_ops": 40.0}
# For `Traits.weights`. No graph of a target that does not ask has these.
EVERY_DTYPE = {f"={dtype}": 1.0 for dtype in ON_REQUEST}
# For a format that has neither op: a converter can only add or subtract 1, which rounds.
NEAR_ONE = dict.fromkeys(("expm1", "log1p"), 2.0**-23)
# For `Precision.dtypes`, where a target documents that it has no 64-bit arithmetic.
IN_32_BITS = {"int64": "int32", "float64": "float32"}
# ONNX does not say where NaN ranks in these. A comparison is not among them: IEEE 754 settles it.
ONNX_OPEN_FOR_NAN = (
    *("amax", "amin", "max", "min", "argmax", "argmin", "max_pool", "adaptive_max_pool"),
    *("topk", "sort", "argsort", "msort", "maximum", "minimum", "sign"),
    *("clamp", "hardtanh", "relu", "relu6", "hardsigmoid", "celu"),
)

# For `Traits.controls`, where the target takes a model that something else has made, or runs.
UNOPTIMIZED = "without the optimizer"
RIGHT_BEFORE = Control(UNOPTIMIZED, True, "it is not right before the tool under test either")


def observe_rounds(
    graph: Graph,
    compiled: Callable[..., Any],
    *,
    shows_inputs: bool = False,
    model: torch.nn.Module | None = None,
) -> tuple[Round, ...]:
    """Call `compiled(*tensors)` for each round.

    With `shows_inputs`, the target promises torch's semantics for writes to its inputs. `model` is
    given where `compiled` works on that module's own parameters and buffers.
    """
    stage("run")
    rounds = []
    for position, index in enumerate(graph.rounds):
        inputs = aten.input_tensors(graph, index)
        if layout := layout_at(graph, position):
            inputs = relaid(inputs, layout)
        returned = compiled(*inputs)
        seen = Round(aten.arrays(returned), aten.arrays(inputs) if shows_inputs else None)
        if graph.features and model is not None:
            outputs = returned if isinstance(returned, (list, tuple)) else (returned,)
            seen = _with_feature(seen, graph, model, inputs, outputs)
        rounds.append(seen)
    return tuple(rounds)


def _with_feature(
    seen: Round, graph: Graph, model: torch.nn.Module, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Round:
    if STATE in graph.features:
        buffers = [getattr(model, const_name(leaf)) for leaf in graph.buffers]
        return replace(seen, buffers_after=aten.arrays(buffers))
    if GRADIENTS in graph.features:
        stage("backward")
        tensors = filter(torch.is_tensor, (*inputs, *model.parameters()))
        leaves = [x for x in tensors if x.requires_grad]
        seen = replace(seen, gradients=aten.arrays(gradients_of(outputs, leaves)))
        stage("run")
    elif ALIASING in graph.features and all(isinstance(x, torch.Tensor) for x in outputs):
        return replace(seen, shared=tuple(shared_storages(outputs, inputs)))
    return seen


def export_of(graph: Graph) -> torch.export.ExportedProgram:
    shapes = sizes.dynamic_shapes(graph)
    return torch.export.export(to_module(graph), aten.input_tensors(graph), dynamic_shapes=shapes)


def observe_decomposed(graph: Graph) -> tuple[Round, ...]:
    from torch._subclasses import FakeTensorMode

    FakeTensorMode.cache_clear()  # or a trace would miss the functions that give shapes
    return observe_rounds(graph, export_of(graph).run_decompositions().module())
