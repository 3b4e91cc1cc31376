"""The ONNX exporter builds the same registry and table again for each model."""

import functools
from collections.abc import Callable
from typing import Any

from parityfuzz.targets.compiling.shortcuts import Shortcut, cached


@functools.cache
def _cached_by_ops(create: Callable[..., Any]) -> Callable[..., Any]:
    return lambda ops: cached(create)(frozenset(ops))


_EXPORTER = "torch.onnx._internal.exporter"
_REGISTRY = f"{_EXPORTER}._registration:ONNXRegistry.from_torchlib"
_IMPLEMENTED = f"{_EXPORTER}._decomp:get_onnx_implemented_overloads"
_TABLE = f"{_EXPORTER}._decomp:create_onnx_friendly_decomposition_table"

ONNX_EXPORT = (
    Shortcut(
        "one ONNX registry",
        {_REGISTRY: lambda build: staticmethod(cached(build))},
        only_caches=True,
    ),
    Shortcut(
        "one decomposition table", {_IMPLEMENTED: cached, _TABLE: _cached_by_ops}, only_caches=True
    ),
)
