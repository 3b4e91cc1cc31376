"""What the back ends of torch.compile share."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo.exc import TorchDynamoException
from torch._inductor.exc import CppCompileError

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import (
    ALIASING,
    DYNAMIC,
    DYNAMIC_GRADIENTS,
    DYNAMIC_STATE,
    GRADIENTS,
    STATE,
)
from parityfuzz.cases.verdict import Control
from parityfuzz.emit.torch_module import to_module
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.conditions import LAYOUT, THREADS, threads_of
from parityfuzz.targets.graph_runs import observe_rounds
from parityfuzz.targets.layouts import why_layout_matters

FEATURES = (DYNAMIC, STATE, GRADIENTS, ALIASING, DYNAMIC_STATE, DYNAMIC_GRADIENTS)
_EAGERLY = "eagerly"
# The oracle passes whatever eager torch gives, but runs that on one thread and in one layout.
RIGHT_EAGERLY = tuple(
    Control(_EAGERLY, True, f"eager torch fails with this {name} too", only_with=condition)
    for condition, name in ((THREADS, "number of threads"), (LAYOUT, "layout"))
)
PYTHON_NUMBERS = {"+python_numbers": 1.0}


def through_dynamo(
    model: torch.nn.Module,
    inputs: Tensors,
    backend: str,
    dynamic: bool,
    threads: int,
    dynamic_shapes: Any,
) -> Compiled:
    torch.set_num_threads(threads)
    torch.compiler.reset()
    if dynamic_shapes:
        optimized = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic or None)
    else:
        optimized = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)
    learns = any(getattr(x, "requires_grad", False) for x in (*inputs, *model.parameters()))

    def run(*tensors: Any) -> Any:
        if dynamic_shapes:
            mark_dynamic(tensors, dynamic_shapes)
        with torch.set_grad_enabled(learns and torch.is_grad_enabled()):
            return optimized(*tensors)

    return run


def as_users_compile(
    flat: Any, backend: str, dynamic: bool, threads: int, dynamic_shapes: Any
) -> Compiled:
    """Of a user's model, which `flat` only calls: even a wrapper changes what Dynamo traces."""
    torch.set_num_threads(threads)
    torch.compiler.reset()
    optimized = torch.compile(flat.model, backend=backend, dynamic=dynamic or None)

    def run(*tensors: Any) -> Any:
        if dynamic_shapes:
            mark_dynamic(tensors, dynamic_shapes[0])
        return [output for _, output in flat.through(optimized, tensors)]

    return run


def mark_dynamic(tensors: Tensors, dynamic_shapes: Any) -> None:
    """Dynamo may still compile again for another size."""
    for tensor, dims in zip(tensors, dynamic_shapes, strict=True):
        for axis, dim in dims.items() if isinstance(dims, dict) else enumerate(dims or ()):
            if dim is not None and not isinstance(dim, int):
                torch._dynamo.maybe_mark_dynamic(tensor, axis)


def _reason(error: Exception) -> Exception | None:
    """Dynamo's wrapper and a failed build each begin alike, whatever went wrong."""
    inner: Exception | None = getattr(error, "inner_exception", None)
    build = inner or error
    if isinstance(build, CppCompileError) and (line := re.search(r" error: (.*)", build.output)):
        return RuntimeError(f"the generated C++ does not compile: {line[1]}")
    return inner


class DynamoCompiler(Compiler):
    shows_inputs = True
    refusals = (Refusal(kinds=("Unsupported", "UserError")),)

    def screen(self, graph: Graph) -> None:
        if reason := why_layout_matters(graph):  # it promises what eager torch does
            raise UnsupportedError(reason)

    def run(self, case: Graph) -> Observation:
        self.screen(case)
        if _EAGERLY in case.options:
            torch.set_num_threads(threads_of(case))
            model = to_module(case)
            return observe_rounds(case, model, shows_inputs=True, model=model)
        return super().run(case)

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        with super().telling_refusals(graph):
            try:
                yield
            except (TorchDynamoException, CppCompileError) as error:
                stage("compile")  # it compiles within the first call
                error.__cause__ = _reason(error) or error.__cause__
                raise
