"""Hypothesis strategies for what parityfuzz generates. Only the names in `__all__` are public."""

from parityfuzz.strategies.kernels import misaligned_kernels
from parityfuzz.strategies.names import const_names
from parityfuzz.strategies.op_graph_strategy import op_graphs
from parityfuzz.strategies.runners import runner_calls
from parityfuzz.strategies.shapes import layouts, tensor_shapes
from parityfuzz.strategies.sidecars import sidecar_accidents
from parityfuzz.strategies.tensorfiles import tensor_files

__all__ = [
    "const_names",
    "layouts",
    "misaligned_kernels",
    "op_graphs",
    "runner_calls",
    "sidecar_accidents",
    "tensor_files",
    "tensor_shapes",
]
