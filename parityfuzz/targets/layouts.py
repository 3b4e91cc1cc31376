"""The option `layout`: a graph's later calls get their inputs laid out unlike the example."""

from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.plan import ALIASING
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.ops.layouts import relaid
from parityfuzz.targets.conditions import LAYOUT


def layout_at(graph: Graph, position: int) -> str:
    """For `relaid`. Empty where the call has the example's layout, as the first one always has."""
    layout = graph.options.get(LAYOUT, "same")
    return str(layout) if position and layout != "same" else ""


def why_layout_matters(graph: Graph) -> str:
    """Why `graph` may mean something else to eager torch in the other layout, if it may."""
    if not (layout := layout_at(graph, 1)):
        return ""
    if ALIASING in graph.features or any(x.name.endswith("_") for x in all_nodes(graph.nodes)):
        return "in another layout, its tensors may share other memory"
    try:
        for index in graph.rounds[1:]:
            to_module(graph)(*relaid(aten.input_tensors(graph, index), layout))
    except aten.REJECTIONS:
        return "eager torch does not take it in another layout"
    return ""
