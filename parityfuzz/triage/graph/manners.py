"""How a result is wrong: slightly, by a constant factor, or as if an attribute were left out."""

import contextlib
import math
import warnings
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Node, Ref
from parityfuzz.cases.verdict import AS_IF, Failure
from parityfuzz.families.graph.editing import attribute_edits, edits
from parityfuzz.ops import aten
from parityfuzz.ops.facts import AXIS_ARGUMENTS
from parityfuzz.triage.graph.attribute_variants import attribute_variants

_MOST_NODES = 4
_UNEXPLAINED_SHARE = 0.02  # of the error


@aten.without_onednn()
def manners(graph: Graph, failure: Failure, among: Collection[str] | None = None) -> frozenset[str]:
    """Every law that this one result follows. A small result follows several by chance.

    With `among`, it spares the work on laws that are not asked for.
    """
    found = set(failure.detail.get("manners", ()))
    is_asked = among is None or any(manner.startswith(AS_IF) for manner in among)
    if is_asked and "output" in failure.detail and len(graph.nodes) <= _MOST_NODES:
        for mistake, mistaken in _mistakes(graph):
            with contextlib.suppress(*aten.REJECTIONS), warnings.catch_warnings(action="ignore"):
                is_asked = among is None or AS_IF + mistake in among
                if is_asked and _gives_what_was_seen(mistaken, failure):
                    if _gives_what_was_seen(graph, failure):
                        break  # eager torch is wrong itself, so any idle edit would seem to explain
                    found.add(AS_IF + mistake)
    return frozenset(found)


def _mistakes(graph: Graph) -> Iterator[tuple[str, Graph]]:
    """Graphs that a careless target might compute in place of this one."""
    for position, node in enumerate(graph.nodes):
        if node.branches:
            continue
        for arg_name in aten.parameter_names(node.op):
            if not attribute_edits.does_nothing(node, arg_name):
                if reset := attribute_edits.at_default(node, arg_name):
                    yield (
                        f".{arg_name} were left out",
                        edits.with_node(graph, position, reset),
                    )
            elif arg_name not in AXIS_ARGUMENTS:
                for changed in attribute_variants(graph, position, arg_name):
                    value = changed.nodes[position].args[arg_name]
                    if isinstance(value, (bool, str)):
                        yield f".{arg_name} were {str(value).lower()}", changed
        if swapped := _with_operands_reversed(node):
            yield "the operands were swapped", edits.with_node(graph, position, swapped)


def _with_operands_reversed(node: Node) -> Node | None:
    for arg_name, value in node.args.items():
        if isinstance(value, tuple) and len(value) > 1 and isinstance(value[0], Ref):
            return replace(node, args=node.args | {arg_name: value[::-1]})
    tensors = [arg_name for arg_name, value in node.args.items() if isinstance(value, Ref)]
    if len(tensors) < 2:
        return None
    first, second = tensors[-2:]
    return replace(node, args=node.args | {first: node.args[second], second: node.args[first]})


def _gives_what_was_seen(graph: Graph, failure: Failure) -> bool:
    detail = failure.detail
    result = aten.run_eagerly(graph, detail["round"])[graph.outputs[detail["output"]]]
    if "elements" not in detail:  # its shape or dtype is wrong
        return repr(Array.of(result)) == failure.seen
    values = result.flatten()
    for element in detail["elements"]:
        right, seen = complex(element["expected"]), complex(element["seen"])
        slack = abs(right - seen) * _UNEXPLAINED_SHARE + float(element["tolerance"])
        if not abs(values[element["index"]].item() - seen) <= slack < math.inf:
            return False
    return True
