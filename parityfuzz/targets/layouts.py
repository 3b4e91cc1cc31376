"""The option `layout`: a graph's later calls get their inputs laid out unlike the example."""

import torch

from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.plan import ALIASING
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.ops.layouts import relaid
from parityfuzz.targets.conditions import LAYOUT

_GROSS = 0.05  # of a tensor's largest element. A smaller difference is for the oracle to judge


def layout_at(graph: Graph, position: int) -> str:
    """For `relaid`. Empty where the call has the example's layout, as the first one always has."""
    layout = graph.options.get(LAYOUT, "same")
    return str(layout) if position and layout != "same" else ""


def why_layout_matters(graph: Graph, *, trusts_eager: bool = True) -> str:
    """Why a target that does what eager torch does cannot be judged in the other layout.

    The oracle knows only the example's layout, and torch's own bugs are no compiler's fault.
    """
    if not (layout := layout_at(graph, 1)):
        return ""
    if ALIASING in graph.features or any(x.name.endswith("_") for x in all_nodes(graph.nodes)):
        return "in another layout, its tensors may share other memory"
    model = to_module(graph)
    for index in graph.rounds[1:]:
        inputs = aten.input_tensors(graph, index)
        try:
            outputs = model(*relaid(inputs, layout))
        except aten.REJECTIONS:
            return "eager torch does not take it in another layout"
        if trusts_eager and not all(map(_are_near, outputs, model(*inputs))):
            return "eager torch gives other results in another layout"
    return ""


def _are_near(ours: torch.Tensor, usual: torch.Tensor) -> bool:
    wide = torch.promote_types(usual.dtype, torch.float32)
    ours, usual = ours.detach().to(wide), usual.detach().to(wide)
    largest = float(usual.abs().nan_to_num(0.0, 0.0).max()) if usual.numel() else 0.0
    return torch.allclose(ours, usual, rtol=0, atol=_GROSS * largest, equal_nan=True)
