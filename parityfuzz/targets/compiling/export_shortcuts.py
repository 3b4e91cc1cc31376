"""Shortcuts through torch.export, which every compiler but Inductor starts with."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.targets.compiling.shortcuts import Shortcut, cached


def _registering_quickly(py_impl: Any) -> Callable[..., Any]:
    """`py_impl` without its checks: each decomposition registers some 12,000 kernels."""

    def register_quickly(op: Any, key: Any) -> Any:
        if type(key) is not torch._C.DispatchKey:
            return py_impl(op, key)

        def register(kernel: Any) -> Any:
            op.py_kernels[key] = kernel
            op._dispatch_cache.clear()
            return kernel

        return register

    return register_quickly


def _recompiling_lazily(recompile: Any) -> Callable[..., Any]:
    """Passes write a graph's Python source after each step, and hardly any runs it."""

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        recompile(self)
        return self.forward(*args, **kwargs)

    def recompile_lazily(module: torch.fx.GraphModule) -> Any:
        if type(module.graph._codegen) is not torch.fx.graph.CodeGen:
            return recompile(module)
        module._code = ""
        type(module).forward = forward  # each module has a class of its own
        return None

    return recompile_lazily


def _tracer() -> Any:
    """Imported late, since it is built on private names."""
    return importlib.import_module("parityfuzz.targets.compiling.quick_trace")


_SCAN = "_collect_all_valid_cia_ops"  # of the whole op registry, several times for each graph
_PY_IMPL = "torch._ops:OperatorBase.py_impl"
_RECOMPILE = "torch.fx:GraphModule.recompile"
_EXPORT, _DECOMPOSE = "torch.export:export", "torch.export:ExportedProgram.run_decompositions"

DECOMPOSITIONS = (
    Shortcut(
        "one scan of the op registry",
        {
            f"torch.export.exported_program:{_SCAN}": cached,
            f"torch.export.decomp_utils:{_SCAN}": cached,
        },
    ),
    Shortcut("unchecked kernels", {_PY_IMPL: _registering_quickly}, imitates=(_PY_IMPL,)),
)
EXPORT = (
    *DECOMPOSITIONS,
    Shortcut(
        "quick tracing",
        {
            _EXPORT: lambda _: _tracer().export,
            _DECOMPOSE: lambda _: _tracer().run_decompositions,
        },
        imitates=(_EXPORT, _DECOMPOSE, "torch.export._trace", "torch.export.exported_program"),
        uses=("parityfuzz.targets.compiling.quick_trace:export",),
        bypasses=True,
    ),
    Shortcut(
        "lazy source", {_RECOMPILE: _recompiling_lazily}, imitates=(_RECOMPILE,), bypasses=True
    ),
)
