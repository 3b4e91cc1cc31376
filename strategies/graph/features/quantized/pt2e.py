"""Float nodes as PT2E's own quantizer rewrites them. It needs torchao."""

import functools
import importlib.util
import logging
import operator
import warnings
from dataclasses import replace
from typing import Any

import torch

from parityfuzz.cases.array import Array, dtype_name
from parityfuzz.cases.graph import Graph, Leaf, Node
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.features.quantized.schemes import QUANTIZABLE, stored
from parityfuzz.strategies.graph.patterns.steps import make_room
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value

LAYERS = "conv2d conv2d conv1d linear linear add mul cat adaptive_avg_pool2d"  # that it annotates


@functools.cache
def is_installed() -> bool:
    return importlib.util.find_spec("torchao") is not None


def quantize(g: Builder, nodes: list[Node], values: dict[str, Value]) -> None:
    """Add `nodes`, whose operands and results are among `values`, to the graph."""
    if not all(v.size and v.dtype == "float32" and v.lies_in(QUANTIZABLE) for v in values.values()):
        raise UnfitError
    made = {name for node in nodes for name in node.results}
    outer = [value for name, value in values.items() if name not in made]
    inputs = [v for v in outer if v.id not in g.leaves or g.leaves[v.id].role == "input"]
    leaves = [
        Leaf(value.id, Array.of(value.rounds[0]), "input" if value in inputs else "parameter")
        for value in outer
    ]
    graph = Graph(tuple(leaves), tuple(nodes), nodes[-1].results)
    calls = [[value.rounds[index] for value in inputs] for index in range(g.round_count)]
    with torch.inference_mode(False), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        module = _converted(graph, calls, per_channel=g.draw.chance(0.5))
    _add(g, module, inputs)


def _converted(graph: Graph, calls: list[list[torch.Tensor]], per_channel: bool) -> Any:
    logging.disable(logging.WARNING)  # torchao warns of each GPU library that it cannot load
    try:
        from torchao.quantization.pt2e import MinMaxObserver, quantize_pt2e
        from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack
    finally:
        logging.disable(logging.NOTSET)

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=per_channel)
    # The default observer takes seconds to search its histogram.
    observer = MinMaxObserver.with_args(eps=2**-12)
    activation = replace(config.input_activation, observer_or_fake_quant_ctr=observer)
    config = replace(config, input_activation=activation, output_activation=activation)
    module = torch.export.export(to_module(graph), aten.input_tensors(graph)).module()
    try:
        prepared = quantize_pt2e.prepare_pt2e(module, xnnpack.XNNPACKQuantizer().set_global(config))
        for tensors in calls:
            prepared(*(tensor.clone() for tensor in tensors))
        return quantize_pt2e.convert_pt2e(prepared)
    except aten.REJECTIONS as error:  # the quantizer is not under test
        raise UnfitError from error


def _add(g: Builder, module: torch.fx.GraphModule, inputs: list[Value]) -> None:
    calls = [call for call in module.graph.nodes if isinstance(call.target, torch._ops.OpOverload)]
    calls = [call for call in calls if call.users]
    if not calls or calls[0].target.namespace != aten.QUANTIZED:
        raise UnfitError
    make_room(g, len(calls))
    scope: dict[torch.fx.Node, Any] = dict(
        zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True)
    )
    for call in module.graph.nodes:
        if call.op == "get_attr":
            const = operator.attrgetter(call.target)(module)
            scope[call] = stored(g, const.numpy(force=True), dtype_name(const.dtype))
        elif call.target is operator.getitem:
            scope[call] = scope[call.args[0]][call.args[1]]
        elif call in calls:
            args, kwargs = torch.fx.map_arg((call.args, call.kwargs), scope.__getitem__)
            args = tuple(list(one) if isinstance(one, list) else one for one in args)
            results = g.call_all(call.target.__name__, *args, **kwargs)
            is_single = [str(one.type) for one in call.target._schema.returns] == ["Tensor"]
            scope[call] = results[0] if is_single else results
