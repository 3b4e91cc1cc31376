"""Hypothesis strategies for what parityfuzz generates. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parityfuzz.strategies.kernels import misaligned_kernels
    from parityfuzz.strategies.names import const_names
    from parityfuzz.strategies.op_graph_strategy import op_graphs
    from parityfuzz.strategies.runners import runner_calls
    from parityfuzz.strategies.shapes import layouts, tensor_shapes
    from parityfuzz.strategies.sidecars import sidecar_accidents
    from parityfuzz.strategies.storage import misaligned_modules, storage_layouts, storage_offsets
    from parityfuzz.strategies.tensorfiles import tensor_files
    from parityfuzz.strategies.weights import multifunction_calls, multifunction_programs

__all__ = [
    "const_names",
    "layouts",
    "misaligned_kernels",
    "misaligned_modules",
    "multifunction_calls",
    "multifunction_programs",
    "op_graphs",
    "runner_calls",
    "sidecar_accidents",
    "storage_layouts",
    "storage_offsets",
    "tensor_files",
    "tensor_shapes",
]

_MODULES = {
    "const_names": "names",
    "layouts": "shapes",
    "misaligned_kernels": "kernels",
    "misaligned_modules": "storage",
    "multifunction_calls": "weights",
    "multifunction_programs": "weights",
    "op_graphs": "op_graph_strategy",
    "runner_calls": "runners",
    "sidecar_accidents": "sidecars",
    "storage_layouts": "storage",
    "storage_offsets": "storage",
    "tensor_files": "tensorfiles",
    "tensor_shapes": "shapes",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a family that needs no torch does not import it with the graphs.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
