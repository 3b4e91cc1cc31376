"""Shortcuts through ExecuTorch's passes: each skips work whose result is known."""

import contextlib
import functools
import operator
import weakref
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.pass_base import ExportPass, PassResult
from executorch.exir.program import _program

_retrace = ExportPass.call
_rebuild = _program._update_exported_program_graph_module
_HOOKS = [
    name
    for name in dir(ExportPass)
    if name.startswith(("call_", "Export"))
    or name in ("placeholder", "output", "on_attr", "inputs")
]
# What a graph was made of when it was last traced, and last made into a program.
_traced: weakref.WeakKeyDictionary[torch.fx.Graph, list[Any]] = weakref.WeakKeyDictionary()
_built: weakref.WeakKeyDictionary[torch.fx.Graph, list[Any]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def quick_passes() -> Iterator[None]:
    """Some thirty passes each trace and verify the whole graph again, changed or not."""
    try:
        with (
            mock.patch.object(ExportPass, "call", _retrace_if_changed),
            mock.patch.object(_program, _rebuild.__name__, _rebuild_if_changed),
            # These only feed the log.
            mock.patch.object(torch.fx.GraphModule, "print_readable", lambda *_, **__: ""),
            mock.patch.object(XnnpackPartitioner, "_check_if_called_from_to_backend", lambda _: 0),
        ):
            yield
    finally:
        _traced.clear()  # their values refer to their keys
        _built.clear()


def _retrace_if_changed(self: ExportPass, module: torch.fx.GraphModule) -> Any:
    kind: type = type(self)
    if not _only_copies(kind):
        return _retrace(self, module)
    if _is_as(_traced.get(module.graph), module.graph):
        return PassResult(module, True)
    result = _retrace(self, module)
    _traced[result.graph_module.graph] = _parts(result.graph_module.graph)
    return result


def _rebuild_if_changed(program: Any, module: torch.fx.GraphModule, verifiers: Any = None) -> Any:
    graph = module.graph
    if graph is program.graph and not verifiers and _is_as(_built.get(graph), graph):
        return program
    result = _rebuild(program, module, verifiers)
    _built[result.graph] = _parts(result.graph)
    return result


@functools.cache
def _only_copies(kind: type) -> bool:
    return all(getattr(kind, name) is getattr(ExportPass, name) for name in _HOOKS)


def _parts(graph: torch.fx.Graph) -> list[Any]:
    """An edit replaces at least one of these."""
    return [
        part for n in graph.nodes for part in (n, n.target, n.args, n.kwargs, n.meta.get("val"))
    ]


def _is_as(before: list[Any] | None, graph: torch.fx.Graph) -> bool:
    now = _parts(graph)
    return before is not None and len(before) == len(now) and all(map(operator.is_, before, now))
