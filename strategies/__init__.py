"""Hypothesis strategies for what parityfuzz generates. Only the names in `__all__` are public."""

from parityfuzz.strategies.names import const_names
from parityfuzz.strategies.op_graph_strategy import op_graphs
from parityfuzz.strategies.shapes import layouts, tensor_shapes

__all__ = ["const_names", "layouts", "op_graphs", "tensor_shapes"]
