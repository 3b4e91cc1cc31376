"""From torch code to seeds: record its ATen calls as it runs, and cut connected pieces out."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Node
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.seeds.sketch import Trace, is_usable, seed_call

_SMALLEST_PIECE, _LARGEST_PIECE = 2, 16


class _Recorder(TorchDispatchMode):
    """A call that no seed can hold is left out, so its results become leaves."""

    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.tensors: dict[str, torch.Tensor] = {}
        self._ids: dict[int, str] = {}
        self._alive: list[torch.Tensor] = []  # or another tensor could get the same `id`
        self._numbers = itertools.count()
        self.varying = {self._define(tensor) for tensor in inputs}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call imports Dynamo, which takes seconds

    def id_of(self, tensor: torch.Tensor) -> str:
        return self._ids.get(id(tensor)) or self._define(tensor)

    def _define(self, tensor: torch.Tensor) -> str:
        name = self._ids[id(tensor)] = f"v{next(self._numbers)}"
        self.tensors[name] = tensor
        self._alive.append(tensor)
        return name

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # `torch.tensor` ends in a detach, which would stand between a constant and its reader.
        if func.__name__.startswith("detach"):
            return args[0]
        names = (argument.name for argument in func._schema.arguments)
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        operands = [self.id_of(tensor) for tensor in _tensors(given)]
        call = self._call(func, given)
        if func._schema.is_mutable and operands:
            self.tensors[operands[0]] = self.tensors[operands[0]].clone()
        returned = func(*args, **(kwargs or {}))
        results = tuple(map(self._define, _tensors(returned)))
        if not self.varying.isdisjoint(operands):
            self.varying.update(results)
        touched = (self.tensors[name] for name in (*operands, *results))
        if call and results and all(map(is_usable, touched)):
            self.nodes.append(Node(call.op, call.args, results))
        return returned

    def _call(self, func: Any, given: dict[str, Any]) -> Node | None:
        with contextlib.suppress(BadInputError):
            args = {key: aten.to_argument(value, self.id_of) for key, value in given.items()}
            if func.namespace == "aten" and (node := seed_call(Node(func.__name__, args, ()))):
                aten.require_pure(node)
                return node
        return None


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def trace(function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> Trace:
    """Under inference mode, `linear` and the like arrive whole, as an exporter sees them."""
    with torch.inference_mode(), _Recorder(inputs) as recorder:
        returned = function(*inputs)
    outputs = [recorder.id_of(tensor) for tensor in _tensors(returned)]
    consts = recorder.tensors.keys() - recorder.varying
    return Trace(recorder.nodes, recorder.tensors, consts, outputs)


def linked(draw: Draw, nodes: Sequence[Node], around: int | None = None) -> list[int]:
    """A node, and some of those that are linked with it."""
    chosen = {draw.integer(0, len(nodes) - 1) if around is None else around}
    near = range(max(0, min(chosen) - 100), min(len(nodes), min(chosen) + 100))
    touched = {
        position: {*nodes[position].operands(), *nodes[position].results} for position in near
    }
    for _ in range(draw.integer(_SMALLEST_PIECE, _LARGEST_PIECE) - 1):
        values = set().union(*(touched[position] for position in chosen))
        beside = [p for p in near if p not in chosen and not values.isdisjoint(touched[p])]
        chosen.update(draw.shuffled(beside)[:1])
    return sorted(chosen)
