"""What torch.jit.trace cannot record never reaches coremltools, so it is no finding."""

import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.compiling.compiler import Tensors
from parityfuzz.targets.compiling.refusals import first_line, named_ops
from parityfuzz.targets.coreml.conversion import trace

# Our module calls ATen overloads, and a user's calls torch's Python functions. Both give the same
# trace, except where those always pass an argument, or have no way to pass one.
_ALWAYS_PASSED = {
    "hardtanh.default": ("min_val", "max_val"),  # as floats, where ATen's defaults are integers
    "elu.default": ("alpha",),
    **{f"{name}.correction": ("correction",) for name in ("std", "var", "std_mean", "var_mean")},
}
_NEVER_PASSED = {"elu.default": ("scale", "input_scale")}


def require_traceable(graph: Graph) -> None:
    """Raise UnsupportedError for a call that the trace of a user's model cannot hold."""
    for node in graph.nodes:
        if node.branches:
            reason = f"torch.jit.trace records only one branch of a {node.op}, or one run of it"
            raise UnsupportedError(reason, [node.op])
        given = {name for name, value in node.args.items() if value is not None}
        lacks = not given.issuperset(_ALWAYS_PASSED.get(node.op, ()))
        if lacks or given.intersection(_NEVER_PASSED.get(node.op, ())):
            raise UnsupportedError("torch's Python functions never make this call in a trace")


def require_faithful_trace(graph: Graph) -> None:
    """Raise UnsupportedError unless torch gets from the trace just what it gets from the model."""
    model = to_module(graph)
    try:
        traced, _ = trace(to_module(graph), _inputs(graph, 0), sizes.dynamic_shapes(graph))
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            rounds = [
                [
                    aten.arrays([*one(*_inputs(graph, index)), *one.buffers()])
                    for one in (traced, model)
                ]
                for index in sorted(set(graph.rounds))
            ]
    except Exception as error:
        reason = f"torch.jit.trace rejects the graph: {first_line(error)}"
        raise UnsupportedError(reason, named_ops(graph, first_line(error))) from error
    if any(seen != right for seen, right in rounds):
        raise UnsupportedError("torch.jit.trace changes what the graph computes")


def _inputs(graph: Graph, index: int) -> Tensors:
    return tuple(x.contiguous() for x in aten.input_tensors(graph, index))
