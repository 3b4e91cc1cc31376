"""What the graph targets share: running one compiled graph on every round of inputs."""

from collections.abc import Callable
from typing import Any

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.ops import aten
from parityfuzz.targets.base import stage

# Where compiling is the cost: more inputs for each compile, and no graph that takes a timeout.
SLOW_COMPILER = {"=reruns": 3.0, "=max_ops": 40.0}
# For a format that has neither op: a converter can only add or subtract 1, which rounds.
NEAR_ONE = dict.fromkeys(("expm1", "log1p"), 2.0**-23)
# ONNX defines these by comparisons, and does not say how NaN compares.
ONNX_OPEN_FOR_NAN = (
    *("amax", "amin", "max", "min", "argmax", "argmin", "max_pool", "adaptive_max_pool"),
    *("topk", "sort", "argsort", "msort", "maximum", "minimum", "sign"),
    *("clamp", "hardtanh", "relu", "relu6", "hardsigmoid"),
)


def observe_rounds(
    graph: Graph, compiled: Callable[..., Any], *, shows_inputs: bool = False
) -> tuple[Round, ...]:
    """Call `compiled(*tensors)` for each round.

    With `shows_inputs`, the target promises torch's semantics for writes to its inputs.
    """
    stage("run")
    rounds = []
    for index in graph.rounds:
        inputs = aten.input_tensors(graph, index)
        outputs = aten.arrays(compiled(*inputs))
        rounds.append(Round(outputs, aten.arrays(inputs) if shows_inputs else None))
    return tuple(rounds)
