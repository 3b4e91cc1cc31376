"""Shortcuts through the ONNX exporter: each skips work whose result is known."""

import functools
from typing import Any

import torch

from parityfuzz.targets.compiling.export_shortcuts import calls_of
from parityfuzz.targets.compiling.shortcuts import Shortcut, cached


def _decompose(program: torch.export.ExportedProgram, registry: Any) -> Any:
    return program.run_decompositions(_table(registry))


@functools.lru_cache(4)  # one for each opset
def _table(registry: Any) -> dict[Any, Any]:
    from torch.onnx._internal.exporter import _decomp

    implemented = set(_decomp.get_onnx_implemented_overloads(registry))
    return _decomp.create_onnx_friendly_decomposition_table(implemented)


_EXPORTER = "torch.onnx._internal.exporter"
_REGISTRY = f"{_EXPORTER}._registration:ONNXRegistry.from_torchlib"
_DECOMPOSE = f"{_EXPORTER}._fx_passes:decompose_with_registry"

ONE_REGISTRY = Shortcut("one ONNX registry", {_REGISTRY: lambda build: staticmethod(cached(build))})
ONNX_EXPORT = (
    ONE_REGISTRY,
    Shortcut(
        "one decomposition table",
        {_DECOMPOSE: lambda _: _decompose},
        gist=lambda program: calls_of(program.graph),
        uses=(
            f"{_EXPORTER}._decomp:get_onnx_implemented_overloads",
            f"{_EXPORTER}._decomp:create_onnx_friendly_decomposition_table",
        ),
    ),
)
