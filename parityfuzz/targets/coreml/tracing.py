"""What torch.jit.trace cannot record never reaches coremltools, so it is no finding."""

import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.compiling.compiler import Tensors
from parityfuzz.targets.compiling.refusals import first_line, named_ops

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


def faithful_trace(graph: Graph) -> torch.nn.Module:
    """The traced module, if torch gets from it just what it gets from the model."""
    model = to_module(graph)
    consts = [*model.parameters(), *model.buffers()]
    versions = [const._version for const in consts]
    try:
        traced: torch.nn.Module = torch.jit.trace(model, _inputs(graph, 0), check_trace=False)
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            rounds = [
                (traced(*_inputs(graph, index)), model(*_inputs(graph, index)))
                for index in set(graph.rounds)
            ]
    except Exception as error:
        reason = f"torch.jit.trace rejects the graph: {first_line(error)}"
        raise UnsupportedError(reason, named_ops(graph, first_line(error))) from error
    if versions != [const._version for const in consts]:
        raise UnsupportedError("torch.jit.trace runs the model, which changes its own weights")
    try:
        for seen, right in rounds:
            torch.testing.assert_close(seen, right, rtol=0, atol=0, equal_nan=True)
    except AssertionError as error:
        raise UnsupportedError("torch.jit.trace changes what the graph computes") from error
    return traced


def _inputs(graph: Graph, index: int) -> Tensors:
    return tuple(x.contiguous() for x in aten.input_tensors(graph, index))
