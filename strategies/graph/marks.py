"""What feedback counts of a graph. Nothing here runs it."""

import functools
from collections.abc import Iterator, Mapping

from parityfuzz.cases.graph import CONTROL, Argument, Graph, Ref, TorchConstant, all_nodes
from parityfuzz.ops import aten


def marks(graph: Graph) -> set[str]:
    """Ops ("pad"), attributes ("pad:value", "pad:mode=reflect"), pairs ("pad>relu") and the
    flavours that show without running it ("+empty").
    """
    found: set[str] = set()
    producers: dict[str, str] = {}
    for node in all_nodes(graph.nodes):
        name = node.name
        found.update(node_marks(name, node.op, node.args))
        found.update(f"{producers[i]}>{name}" for i in node.operands() if i in producers)
        producers.update(dict.fromkeys(node.results, name))
    for leaf in graph.leaves:
        array = leaf.value
        if array.dtype != "float32":
            found.add(f"+{array.dtype}")
        if len(array.shape) > 4:
            found.add("+high_rank")
        if not array.data:
            found.add("+empty")
        if leaf.layout.order or leaf.layout.offset:
            found.add("+layouts")
    return found


def node_marks(name: str, op: str, args: Mapping[str, Argument]) -> Iterator[str]:
    yield name
    if op in CONTROL:
        return
    if not op.endswith(".default"):
        yield f"{name}:{op[len(name) :]}"
    optional = _optional(op)
    for key, argument in args.items():
        if type(argument) is str and key != "equation":
            yield f"{name}:{key}={argument}"
        elif type(argument) is TorchConstant:
            yield f"{name}:{key}={argument.name}"
        if key in optional and (type(argument) is Ref or argument != optional[key]):
            yield f"{name}:{key}"


@functools.cache
def _optional(op: str) -> dict[str, Argument]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in aten.defaults(op).items()}
