"""What torch.jit.trace cannot record never reaches coremltools, so it is no finding."""

import contextlib
import re
import traceback
from collections.abc import Iterator

import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.compiling.compiler import Tensors
from parityfuzz.targets.compiling.refusals import first_line, named_ops
from parityfuzz.targets.coreml.conversion import trace

# A trace names no overload and spells out every argument, so this is how an unknown one shows.
_UNKNOWN_OVERLOAD = re.compile(r"got \d+ input\(s\), expected")


@contextlib.contextmanager
def telling_limits_of_a_trace() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if any(frame.f_code is trace.__code__ for frame in frames):
            raise UnsupportedError(f"torch.jit.trace rejects it: {first_line(error)}") from error
        if isinstance(error, ValueError) and _UNKNOWN_OVERLOAD.search(str(error)):
            raise UnsupportedError(f"unknown overload: {error}") from error
        raise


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
