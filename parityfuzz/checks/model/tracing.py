"""One graph that does what the user's module does in all its calls. It gives the tolerance."""

import contextlib
import dataclasses
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph
from parityfuzz.checks.model.conversion import to_graph
from parityfuzz.checks.model.loading import UserModel, explained
from parityfuzz.checks.model.recording import recorded
from parityfuzz.checks.model.reference import Reference, eager_reference, restored
from parityfuzz.checks.model.whole import require_faithful
from parityfuzz.checks.shipped import flat as flattening
from parityfuzz.checks.shipped.messages import Call
from parityfuzz.checks.shipped.tensors import unshared
from parityfuzz.ops import aten


def make_reference(model: UserModel, *, as_exported: bool = True) -> Reference:
    reference = eager_reference(model)
    add_graph(model, reference, as_exported=as_exported)
    return reference


def add_graph(model: UserModel, reference: Reference, *, as_exported: bool = False) -> None:
    """A hunt wants the graph that the target sees. A recording is quicker, and takes any model."""
    if (as_exported or model.is_exported) and not model.gradients:  # export knows no autograd
        try:
            with explained(f"{model.path} does not export", "mend it until torch.export takes it"):
                _adopt(model, reference, *_exported(model, reference.written))
        except BadInputError as error:
            reference.why_no_export = str(error)
        else:
            return
    with explained(f"{model.path} cannot be traced", "leave out the part that fails"):
        _adopt(model, reference, *_recorded(model, reference.written))


def graph_of(model: UserModel) -> Graph:
    """As `add_graph` makes it for a hunt, for a caller that judges nothing by it."""
    with contextlib.suppress(Exception):
        return _exported(model, ())[0]
    with explained(f"{model.path} cannot be traced", "leave out the part that fails"):
        return _recorded(model, ())[0]


def _adopt(model: UserModel, reference: Reference, graph: Graph, values: list[Tensor]) -> None:
    if len(values) != len(reference.results):
        raise BadInputError(f"{model.path} returns other tensors when traced than in eager torch")
    reference.graph, reference.traced = _pruned(graph) if model.kept else graph, values
    require_faithful(reference)


def narrowed(reference: Reference, kept: Sequence[int]) -> Reference:
    """With only these outputs of each call, in this order."""
    labels = {f"output {old}": f"output {new}" for new, old in enumerate(kept)}
    order = {label: position for position, label in enumerate(labels)}
    rows = zip(reference.results, reference.graph.outputs, reference.traced, strict=True)
    chosen = sorted(
        (row for row in rows if row[0].label in labels or not row[0].is_returned),
        key=lambda row: (row[0].call, order.get(row[0].label, len(kept))),
    )
    return dataclasses.replace(
        reference,
        graph=_pruned(replace(reference.graph, outputs=tuple(name for _, name, _ in chosen))),
        results=[one._replace(label=labels.get(one.label, one.label)) for one, *_ in chosen],
        traced=[value for *_, value in chosen],
        output_names=tuple(reference.output_names[old] or str(old) for old in kept),
    )


def _pruned(graph: Graph) -> Graph:
    nodes = aten.live_nodes(graph.nodes, graph.outputs)
    used = {*graph.outputs, *(name for node in nodes for name in node.operands())}
    leaves = tuple(leaf for leaf in graph.leaves if leaf.role == "input" or leaf.id in used)
    return replace(graph, leaves=leaves, nodes=nodes)


def export_allows(model: UserModel, call: Call) -> bool:
    """torch.export works out which sizes a `Dim.AUTO` may have, and promises nothing of others."""
    with restored(model.flat.model), torch.no_grad(), _quietly():
        try:
            example, shapes = unshared(model.calls[0]), (model.dynamic_shapes,)
            program = torch.export.export(model.flat, example, dynamic_shapes=shapes)
        except Exception:
            return True  # so the target has no guards of torch.export either
        try:
            program.module()(*unshared(call))
        except aten.REJECTIONS:
            return False
    return True


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Where torch.export gives up, it prints the whole graph and logs its stack."""
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


class _AllCalls(torch.nn.Module):
    """In one graph, rounding that a buffer carries from call to call is in the tolerance."""

    def __init__(self, model: UserModel, watched: Sequence[str]) -> None:
        super().__init__()
        self.flat, self.watched, self.gradients = model.flat, watched, model.gradients
        self.calls, self.kept = model.calls, model.kept

    def _outputs(self, *tensors: Tensor) -> Sequence[Tensor]:
        outputs = self.flat(*tensors)
        return [outputs[position] for position in self.kept] or outputs

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        size, results = len(tensors) // len(self.calls), []
        for number, call in enumerate(self.calls):
            given = tensors[number * size : (number + 1) * size]
            if self.watched and len(call.storages) < size:
                given = _overlapping(call, given)
            self.flat.take_numbers(call.numbers)
            found = flattening.results_of(
                self._outputs, self.flat, given, self.watched, self.gradients
            )
            # A later call may write to what this one returned.
            may_change = self.watched and number + 1 < len(self.calls)
            results += [x.clone() if may_change else x for x in found.values()]
        return results


def _overlapping(call: Call, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """A graph's inputs lie apart, so its first nodes put them where the user had them."""
    storages = [torch.zeros(x.size, dtype=getattr(torch, x.dtype)) for x in call.storages]
    return tuple(
        storages[number].as_strided(shape, strides, offset).copy_(tensor)
        for tensor, (number, shape, strides, offset, _) in zip(
            tensors, call.placements, strict=True
        )
    )


def _inputs(model: UserModel) -> tuple[Tensor, ...]:
    return tuple(x for call in model.calls for x in unshared(call, model.gradients))


def _recorded(model: UserModel, written: Sequence[str]) -> tuple[Graph, list[Tensor]]:
    with restored(model.flat.model):
        module = _AllCalls(model, written)
        return recorded(module, _inputs(model), model.flat.model, gradients=model.gradients)


def _exported(model: UserModel, written: Sequence[str]) -> tuple[Graph, list[Tensor]]:
    with restored(model.flat.model), torch.no_grad():
        if model.is_exported:
            _keep_module_paths(model.flat.model)
        with _quietly():
            program = torch.export.export(_AllCalls(model, written), _inputs(model))
    return to_graph(program, _inputs(model))


def _keep_module_paths(exported: Any) -> None:
    """Only an interpreter hands a node's module path on to the next trace."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        with fx.traceback.preserve_node_meta():
            leaves = pytree.tree_leaves((args, kwargs))
            return fx.Interpreter(exported).run(*leaves, enable_io_processing=False)

    exported.forward = forward
