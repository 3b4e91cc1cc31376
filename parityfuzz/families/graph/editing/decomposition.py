"""Replaces a composite op by the Core ATen calls that torch makes for it.

Exporters decompose too, so a bug in `mean` also shows in `rms_norm`. Reducing through the
decomposition brings both to one entry.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch._decomp
from msgspec.structs import replace
from torch.utils._python_dispatch import TorchDispatchMode

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph, Node
from parityfuzz.families.graph.editing import edits
from parityfuzz.ops import aten
from parityfuzz.ops.renaming import renamed
from parityfuzz.ops.table import computed_by


def _select(x: torch.Tensor, dim: int, index: int) -> torch.Tensor:
    return x.narrow(dim, index, 1).squeeze(dim)


def _split(x: torch.Tensor, sizes: list[int], dim: int = 0) -> list[torch.Tensor]:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@functools.cache
def _table() -> dict[Any, Any]:
    """To Core ATen, and on to `slice`: back ends make all its kin with the same view."""
    ops = torch.ops.aten
    slices = {ops.select.int: _select, ops.split_with_sizes.default: _split}
    return torch._decomp._core_aten_decompositions_post_autograd() | slices


class _Recorder(TorchDispatchMode):
    def __init__(self, operands: aten.Values, first_number: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.ids = {id(tensor): name for name, tensor in operands.items()}
        self._alive: list[torch.Tensor] = []  # so that no id() is used twice
        self._numbers = itertools.count(first_number)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import it, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with self:
            if func.namespace == "prims":
                return func.impl_aten(*args, **(kwargs or {}))
            parts = _table().get(func, func.decompose)(*args, **(kwargs or {}))
            if parts is not NotImplemented:
                return parts
        result = func(*args, **(kwargs or {}))
        given = dict(zip(aten.parameter_names(func.__name__), args, strict=False)) | (kwargs or {})
        arguments = {r: aten.to_argument(a, lambda x: self.ids[id(x)]) for r, a in given.items()}
        results = [result] if isinstance(result, torch.Tensor) else list(result)
        names = tuple(f"v{next(self._numbers)}" for _ in results)
        self.nodes.append(Node(func.__name__, arguments, names))
        self.ids.update(zip(map(id, results), names, strict=True))
        self._alive += results
        return result


def decomposed(graph: Graph) -> Iterator[Graph]:
    values = aten.leaf_tensors(graph)
    for position, node in enumerate(graph.nodes):
        if not node.branches and not aten.writes(node):
            try:
                parts, names = _parts(node, values, int(edits.fresh_id(graph)[1:]))
            except (*aten.REJECTIONS, BadInputError):  # some part is no pure ATen call
                parts, names = [], {}
            if parts and [computed_by(part) for part in parts] != [computed_by(node)]:
                inner = renamed(parts, names)
                nodes = (*graph.nodes[:position], *inner, *graph.nodes[position + 1 :])
                yield edits.without_dead_nodes(replace(graph, nodes=nodes))
        aten.run_nodes([node], values)


def _parts(node: Node, values: aten.Values, number: int) -> tuple[list[Node], dict[str, str]]:
    """The calls, and the node's result that each of their last results stands for."""
    with _Recorder({name: values[name] for name in node.operands()}, number) as recorder:
        results = aten.run_node(node, values)
    parts = [replace(part, origin=node.origin) for part in recorder.nodes]
    return parts, {recorder.ids[id(x)]: name for x, name in zip(results, node.results, strict=True)}
