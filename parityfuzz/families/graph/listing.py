"""A graph for people to read: as a small program, and as boxes for a drawing."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import CONTROL, Graph, Leaf, Node
from parityfuzz.emit.torch_module import literal
from parityfuzz.ops import aten

_VALUES_SHOWN = 12
_CONTROL_ARGUMENTS = ("pred", "operands", "carried", "scanned")


def number_text(number: complex, dtype: str) -> str:
    """The shortest text that gives `number` back in `dtype`."""
    if not isinstance(number, float) or dtype == "float64":
        return repr(number)
    if number.is_integer() and abs(number) < 1e7:
        return repr(number)
    texts = (repr(float(f"{number:.{digits}g}")) for digits in range(1, 10))
    kept = getattr(torch, dtype)
    return next(
        (t for t in texts if torch.tensor(float(t), dtype=kept).item() == number), repr(number)
    )


def values_text(array: Array) -> str:
    """Nested lists, in which `nan` and `inf` stand as bare words."""

    def text(item: object) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(text, item))}]"
        return number_text(item, array.dtype)  # type: ignore[arg-type]

    return text(array.torch().tolist())


def describe(graph: Graph) -> str:
    types = _types(graph)
    lines = [*map(_leaf_line, graph.leaves), *_block_lines(graph.nodes, graph.outputs, types)]
    return "\n".join([f"# with the feature {feature}" for feature in graph.features] + lines)


def diagram(graph: Graph) -> tuple[tuple[str, tuple[int, ...]], ...]:
    types = _types(graph)
    boxes: list[tuple[str, tuple[int, ...]]] = [(f"{x.id}: {x.value!r}", ()) for x in graph.leaves]
    box_of = {leaf.id: number for number, leaf in enumerate(graph.leaves)}
    for node in graph.nodes:
        feeders = tuple(dict.fromkeys(box_of[name] for name in node.operands()))
        box_of.update(dict.fromkeys(node.results, len(boxes)))
        boxes.append((f"{node.name}: {types.get(node.results[0], '?')}", feeders))
    return tuple(boxes)


def _types(graph: Graph) -> dict[str, str]:
    types: dict[str, str] = {}

    def step(node: Node, values: aten.Values) -> aten.Results:
        results = aten.run_node(node, values)
        types.update(zip(node.results, map(_type_text, results), strict=True))
        return results

    with contextlib.suppress(*aten.REJECTIONS):
        values = aten.run_nodes(graph.nodes, aten.leaf_tensors(graph), step)
        types.update((name, _type_text(tensor)) for name, tensor in values.items())
    return types


def _type_text(tensor: torch.Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def _leaf_line(leaf: Leaf) -> str:
    notes = [repr(leaf.name)] if leaf.name else []
    if 0 < leaf.value.size <= _VALUES_SHOWN:
        notes.append(", then ".join(map(values_text, (leaf.value, *leaf.reruns))))
    if leaf.layout.order:
        notes.append(f"dim_order={list(leaf.layout.order)}")
    if leaf.layout.offset:
        notes.append(f"offset={leaf.layout.offset}")
    if leaf.overlap:
        notes.append(
            f"in the storage of {leaf.overlap.other} from run {leaf.overlap.from_round + 1}"
        )
    types = ", then ".join(dict.fromkeys(map(repr, (leaf.value, *leaf.reruns))))
    return f"{leaf.id}: {types} = {'number' if leaf.is_number else leaf.role}({', '.join(notes)})"


def _block_lines(
    nodes: Sequence[Node], outputs: Sequence[str], types: Mapping[str, str]
) -> Iterator[str]:
    for node in nodes:
        results = ", ".join(f"{n}: {types[n]}" if n in types else n for n in node.results)
        origin = f"  # {node.origin!r}" if node.origin else ""
        yield f"{results} = {node.name}({', '.join(_arguments(node))}){origin}"
        for arm, block in zip(CONTROL.get(node.op, ()), node.branches, strict=True):
            yield f"    {arm} ({', '.join(block.parameters)}):"
            yield from (
                f"        {line}" for line in _block_lines(block.nodes, block.outputs, types)
            )
    yield f"return {', '.join(outputs)}"


def _arguments(node: Node) -> Iterator[str]:
    """In the schema's order: the leading tensors bare, and the rest by name."""
    bare = True
    for arg_name in _CONTROL_ARGUMENTS if node.branches else aten.parameter_names(node.op):
        value = node.args.get(arg_name)
        bare = bare and next(Node("", {arg_name: value}, ()).operands(), None) is not None
        if arg_name in node.args:
            yield literal(value) if bare else f"{arg_name}={literal(value)}"
