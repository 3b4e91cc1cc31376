"""How far a reduced graph is from one in a real model, and edits that bring it closer."""

import contextlib
import itertools
from collections.abc import Collection, Iterator

import torch
from msgspec.structs import replace

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.graph import Graph, Node, Ref, TorchConstant, all_nodes
from parityfuzz.families.graph.editing import edits, enrichment, leaf_edits
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops import aten
from parityfuzz.ops.facts import graph_facts
from parityfuzz.triage.graph.variants import variants_of

_COMMON_DTYPES = {"float32", "float16", "bfloat16", "int64", "int32", "bool"}
_QUANTIZED_DTYPES = {"int8", "uint8", "float64"}  # torch keeps scales in float64
_SMALLEST, _LARGEST = 1e-6, 1e5
_HIGHEST_RANK = 4
_ODD_FACTS = {
    "size: empty": "an empty tensor",
    "shape: no batch axis": "an image without a batch axis",
    "name: drawn": "a particular name of a weight",
    "layout: offset": "a tensor that starts inside its storage",
    "leaves: unused": "an input or a weight that nothing reads",
    ".max: below min": "bounds in the wrong order",
}
_TOPICS = ("values", "dtype", "size", "shape", "rank", "name", "layout", "leaves")
_FRACTION = 0.7


@aten.without_onednn()
def oddities(graph: Graph) -> tuple[str, ...]:
    found = {_ODD_FACTS[fact] for fact in graph_facts(graph) & _ODD_FACTS.keys()}
    for index in set(graph.rounds):
        found.update(_odd_tensors(graph, index))
    return tuple(sorted(found))


def _odd_tensors(graph: Graph, index: int) -> Iterator[str]:
    given, values = aten.leaf_tensors(graph, index), aten.run_eagerly(graph, index)
    is_quantized = any(aten.namespace_of(n.name) == aten.QUANTIZED for n in all_nodes(graph.nodes))
    common = _COMMON_DTYPES | (_QUANTIZED_DTYPES if is_quantized else set())
    for tensor in values.values():
        if dtype_name(tensor.dtype) not in common:
            yield f"the dtype {dtype_name(tensor.dtype)}"
        if tensor.ndim > _HIGHEST_RANK:
            yield f"a rank above {_HIGHEST_RANK}"
        if not tensor.numel():
            yield _ODD_FACTS["size: empty"]
    # Inside a model there are scalars, such as a mean, and infinities, such as a mask's.
    if not is_quantized and not all(tensor.ndim for tensor in given.values()):
        yield "a tensor of rank 0"
    if not all(x.isfinite().all() for x in (*given.values(), *(values[n] for n in graph.outputs))):
        yield "NaN or infinity"
    for tensor in given.values():
        size = tensor[tensor.isfinite() & (tensor != 0)].to(torch.complex128).abs()
        if ((size < _SMALLEST) | (size > _LARGEST)).any():
            yield "a very small or very large value"
        if tensor.is_floating_point() and (tensor.signbit() & (tensor == 0)).any():
            yield "a negative zero"


def more_ordinary(graph: Graph) -> Iterator[Graph]:
    """Each lacks one of the graph's oddities at least, and has no new one."""
    odd = set(oddities(graph))
    floats = filter(leaf_edits.is_floating, graph.leaves)
    simple_values = [edited for _, edited in leaf_edits.simpler_values(graph)]
    simple_values.append(edits.with_leaves(graph, (leaf_edits.mapped(x, _by_rank) for x in floats)))
    variants = itertools.chain(simple_values, *(variants_of(graph, topic) for topic in _TOPICS))
    return (one for one in variants if odd and is_sound(one) and set(oddities(one)) < odd)


def _by_rank(tensor: torch.Tensor) -> torch.Tensor:
    """Small numbers with the same signs, order and ties."""
    ranks: torch.Tensor = tensor.float().abs().unique(return_inverse=True)[1] + 1
    return (ranks * tensor.sign()).to(tensor.dtype)


def in_use(graph: Graph) -> Iterator[Graph]:
    """As part of a model: its results are read by further ops, and its values are not round.

    A target may check its own outputs, and raise where inside a model it would go on silently.
    """
    floats = filter(leaf_edits.is_floating, graph.inputs)
    fractions = (leaf_edits.mapped(leaf, lambda x: x + _FRACTION) for leaf in floats)
    with contextlib.suppress(*aten.REJECTIONS):
        small = edits.with_leaves(graph, fractions)
        yield from filter(is_sound, [read_on(small, small.outputs)])
        if (larger := enrichment.grown(small)) != small:
            yield from filter(is_sound, [read_on(larger, larger.outputs)])


def read_on(graph: Graph, chosen: Collection[str]) -> Graph:
    """With `.float() * 2` after each of these outputs."""
    values, nodes, outputs = aten.run_eagerly(graph), list(graph.nodes), list[str]()
    ids = (f"v{number}" for number in itertools.count(int(edits.fresh_id(graph)[1:])))
    for output in graph.outputs:
        if output not in chosen:
            outputs.append(output)
            continue
        last = Ref(output)
        if not values[output].is_floating_point():
            nodes.append(
                Node("to.dtype", {"self": last, "dtype": TorchConstant("float32")}, (next(ids),))
            )
            last = Ref(nodes[-1].results[0])
        nodes.append(Node("mul.Tensor", {"self": last, "other": 2}, (next(ids),)))
        outputs += nodes[-1].results
    return replace(graph, nodes=tuple(nodes), outputs=tuple(outputs))
