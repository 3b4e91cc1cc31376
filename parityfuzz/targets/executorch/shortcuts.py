"""Shortcuts through ExecuTorch's passes: each skips work whose result is known.

Some thirty passes each trace and verify the whole graph again, changed or not.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from executorch.exir.pass_base import ExportPass, PassResult

from parityfuzz.targets.compiling.shortcuts import Shortcut


class _Snapshots:
    """What each graph was made of when it was noted."""

    def __init__(self) -> None:
        self._parts: dict[torch.fx.Graph, list[Any]] = {}

    def note(self, graph: torch.fx.Graph) -> None:
        self._parts[graph] = _parts(graph)

    def is_unchanged(self, graph: torch.fx.Graph) -> bool:
        if (before := self._parts.get(graph)) is None:
            return False
        now = _parts(graph)
        return len(before) == len(now) and all(map(operator.is_, before, now))


def _parts(graph: torch.fx.Graph) -> list[Any]:
    """An edit replaces at least one of these."""
    return [
        part for n in graph.nodes for part in (n, n.target, n.args, n.kwargs, n.meta.get("val"))
    ]


def _retracing_if_changed(retrace: Any) -> Callable[..., Any]:
    traced = _Snapshots()

    def call(self: ExportPass, module: torch.fx.GraphModule) -> Any:
        kind: type = type(self)
        if not _only_copies(kind):
            return retrace(self, module)
        if traced.is_unchanged(module.graph):
            return PassResult(module, True)
        result = retrace(self, module)
        traced.note(result.graph_module.graph)
        return result

    return call


def _rebuilding_if_changed(rebuild: Any) -> Callable[..., Any]:
    built = _Snapshots()

    def update(program: Any, module: torch.fx.GraphModule, override_verifiers: Any = None) -> Any:
        graph = module.graph
        if graph is program.graph and not override_verifiers and built.is_unchanged(graph):
            return program
        result = rebuild(program, module, override_verifiers)
        built.note(result.graph)
        return result

    return update


@functools.cache
def _only_copies(kind: type) -> bool:
    hooks = [name for name in dir(ExportPass) if name.startswith(("call_", "Export"))]
    hooks += ["placeholder", "output", "on_attr", "inputs"]
    return all(getattr(kind, name) is getattr(ExportPass, name) for name in hooks)


_RETRACE = "executorch.exir.pass_base:ExportPass.call"
_REBUILD = "executorch.exir.program._program:_update_exported_program_graph_module"
_WARNS = (
    "executorch.backends.xnnpack.partition.xnnpack_partitioner"
    ":XnnpackPartitioner._check_if_called_from_to_backend"
)

PASSES = (
    Shortcut(
        "no idle retrace",
        {_RETRACE: _retracing_if_changed},
        imitates=(_RETRACE, "executorch.exir.pass_base"),
    ),
    Shortcut("no idle rebuild", {_REBUILD: _rebuilding_if_changed}, imitates=(_REBUILD,)),
    # These two only feed the log.
    Shortcut("no listings", {"torch.fx:GraphModule.print_readable": lambda _: lambda *_, **__: ""}),
    Shortcut("no stack search", {_WARNS: lambda _: lambda _: False}, imitates=(_WARNS,)),
)
