"""Hypothesis strategies for what parityfuzz generates. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from parityfuzz.lazy import lazy_names

if TYPE_CHECKING:
    from parityfuzz.strategies.architecture import architectures
    from parityfuzz.strategies.blocks import quantized_blocks
    from parityfuzz.strategies.kernel import misaligned_kernels
    from parityfuzz.strategies.names import const_names
    from parityfuzz.strategies.op_graph_strategy import op_graphs
    from parityfuzz.strategies.runner import runner_calls
    from parityfuzz.strategies.shapes import layouts, tensor_shapes
    from parityfuzz.strategies.sidecar import sidecar_accidents
    from parityfuzz.strategies.storage import misaligned_modules, storage_layouts, storage_offsets
    from parityfuzz.strategies.tensorfile import tensor_files
    from parityfuzz.strategies.weights import multifunction_calls, multifunction_programs

__all__ = [
    "architectures",
    "const_names",
    "layouts",
    "misaligned_kernels",
    "misaligned_modules",
    "multifunction_calls",
    "multifunction_programs",
    "op_graphs",
    "quantized_blocks",
    "runner_calls",
    "sidecar_accidents",
    "storage_layouts",
    "storage_offsets",
    "tensor_files",
    "tensor_shapes",
]

_MODULES = {
    "architectures": "architecture",
    "const_names": "names",
    "layouts": "shapes",
    "misaligned_kernels": "kernel",
    "misaligned_modules": "storage",
    "multifunction_calls": "weights",
    "multifunction_programs": "weights",
    "op_graphs": "op_graph_strategy",
    "quantized_blocks": "blocks",
    "runner_calls": "runner",
    "sidecar_accidents": "sidecar",
    "storage_layouts": "storage",
    "storage_offsets": "storage",
    "tensor_files": "tensorfile",
    "tensor_shapes": "shapes",
}

# A family that needs no torch does not import it with the graphs.
__getattr__ = lazy_names(__name__, {name: f"strategies.{home}" for name, home in _MODULES.items()})
