"""What torch.jit.trace cannot record never reaches coremltools, so it is no finding."""

import torch

from parityfuzz.cases.graph import COND, Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.compiling.compiler import Tensors, first_line, named_ops


def require_faithful_trace(graph: Graph) -> None:
    """Raise UnsupportedError unless the trace, run by torch, gives just what the model gives."""
    if any(node.op == COND for node in graph.nodes):
        raise UnsupportedError("torch.jit.trace records only one branch of a cond", [COND])
    model = to_module(graph)
    consts = [*model.parameters(), *model.buffers()]
    versions = [const._version for const in consts]
    try:
        traced = torch.jit.trace(model, _inputs(graph, 0), check_trace=False)  # type: ignore[no-untyped-call]
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined, no-untyped-call]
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


def _inputs(graph: Graph, index: int) -> Tensors:
    return tuple(x.contiguous() for x in aten.input_tensors(graph, index))
