"""Results that torch leaves undefined or unspecified."""

from collections.abc import Sequence

import torch
from torch import Tensor

from parityfuzz.cases.graph import Graph, Node
from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import aten, grids, sizes
from parityfuzz.ops.op import Rounding, Undefined
from parityfuzz.ops.table import computed_by, record
from parityfuzz.oracles.graph.leeway import torch_bugs
from parityfuzz.oracles.graph.leeway.sets import written_twice
from parityfuzz.oracles.graph.rounding import held_as
from parityfuzz.oracles.graph.values import (
    EVERYWHERE,
    Call,
    Storage,
    Value,
    differ,
    either,
    is_real,
    places,
    shares_storage,
)


def has_undefined_behaviour(graph: Graph) -> bool:
    """May a back end do anything with this graph, even crash? Raises what torch raises."""
    used = {*graph.outputs, *(name for node in graph.nodes for name in node.operands())}
    found = any(not used.isdisjoint(_scratch(node)) for node in graph.nodes)

    def step(node: Node, tensors: aten.Values) -> aten.Results:
        nonlocal found
        node = sizes.with_numbers(node, tensors) if graph.features else node
        call = Call(node, {name: Value(tensors[name], Storage(False)) for name in node.operands()})
        results = call.run([operand.eager for operand in call.operands], {})
        mask = undefined(call, results[0], Precision()) if results else None
        mask = either(mask, written_twice(call))
        found = found or (mask is not None and bool(mask.any()))
        return aten.run_node(node, tensors) if call.writes or _scratch(node) else results

    for index in set(graph.rounds):
        aten.run_nodes(graph.nodes, aten.leaf_tensors(graph, index), step)
    return found


def _scratch(node: Node) -> tuple[str, ...]:
    count = record(computed_by(node)).specified_results
    return node.results[count:] if count else ()


def undefined(call: Call, result: Tensor, precision: Precision) -> Tensor | None:
    """A mask that broadcasts to `result`, the call's first."""
    where = call.op.undefined
    if (call.writes and _reads_what_it_writes(call)) or torch_bugs.garbles(call):
        return EVERYWHERE
    if where is Undefined.OFF_GRID:
        return None if grids.is_well_formed(call.name, call.eager_arguments()) else EVERYWHERE
    if where is Undefined.OTHER_SCALE:
        return EVERYWHERE if _scales_contradict(call, result) else None
    if is_real(result) or result.dtype == torch.bool or not call.operands:
        return None
    if where is Undefined.UNSORTED:
        sequence = (call.operand("boundaries") or call.operands[0]).eager
        descends = (sequence[..., 1:] < sequence[..., :-1]).any()
        return EVERYWHERE if descends and not call.operand("sorter") else None
    if where is Undefined.SHIFT_RANGE:
        shift = torch.as_tensor(call.eager_arguments()["other"])
        return (shift < 0) | (shift >= result.element_size() * 8)
    source = call.operand("src") or call.operands[0]
    if source.eager.is_floating_point() and (
        where is Undefined.CAST_RANGE or call.attribute("dtype") is not None
    ):
        held = torch.cat([source.eager.double()[None], source.rows()])
        outside = _outside(held.trunc(), result.dtype).any(0)
        if call.op.rounding is Rounding.CONSTANT or where is Undefined.CAST_RANGE:
            return outside if where is Undefined.CAST_RANGE else None
        if outside.any():
            return EVERYWHERE
    # Sums of 8 and 16 bits wrap in C++, as unsigned ones do, unless the target holds them wider.
    is_held = held_as(result.dtype, precision) != result.dtype
    if where is Undefined.OVERFLOW and (result.element_size() >= 4 or is_held):
        changes = {"dtype": torch.float64} if call.attribute("dtype") else {}
        whole = [operand.eager.double().trunc() for operand in call.operands]
        return _outside(call.run(whole, changes)[0], result.dtype)
    return None


def _scales_contradict(call: Call, result: Tensor) -> bool:
    """The overloads under `interpolate` take a size and its scales, and trust them to agree."""
    sides = call.operands[0].eager.shape[2:]
    names = ("scales_d", "scales_h", "scales_w")[-len(sides) :] if sides[1:] else ("scales",)
    axes = zip(sides, map(call.attribute, names), result.shape[2:], strict=True)
    return any(scale and int(side * scale) != size for side, scale, size in axes)


def _outside(exact: Tensor, dtype: torch.dtype) -> Tensor:
    limits = torch.iinfo(dtype)
    return ~((exact >= float(limits.min)) & (exact < float(limits.max + 1)))


def _reads_what_it_writes(call: Call) -> bool:
    target = call.operand("self")
    for arg_name, operand in zip(call.arg_names, call.operands, strict=True):
        if target is None or arg_name == "self" or not shares_storage(operand.eager, target.eager):
            continue
        written, read = places(target.eager), places(operand.eager)
        in_step = call.pointwise and written.shape == read.shape and torch.equal(written, read)
        if not in_step and torch.isin(read.flatten(), written.flatten()).any():
            return True
    return False


def unspecified_indices(call: Call, results: Sequence[Tensor]) -> Tensor | None:
    """Where the call's last result, which holds indices, chose among equal elements."""
    indices, source = results[-1], call.operands[0].eager
    if indices.dtype != torch.int64 or not source.numel() or not source.ndim:
        return None
    if call.op.rounding is Rounding.MAX_POOL:
        return _tied_in_plane(call, source, results) if len(results) > 1 else None
    if call.attribute("stable") or (len(results) == 1 and call.name != "argsort"):
        return None
    axis = call.attribute("dim") % source.ndim
    chosen = indices if indices.ndim == source.ndim else indices.unsqueeze(axis)
    return _has_an_equal(source, axis).gather(axis, chosen).reshape(indices.shape)


def _tied_in_plane(call: Call, source: Tensor, results: Sequence[Tensor]) -> Tensor:
    planes = 1 if "1d" in call.node.name else 3 if "3d" in call.node.name else 2
    tied = _has_an_equal(source.flatten(-planes), -1)
    chosen = results[1].flatten(-planes).clamp(0, tied.shape[-1] - 1)
    return tied.gather(-1, chosen).reshape(results[1].shape)


def _has_an_equal(source: Tensor, axis: int) -> Tensor:
    ordered, order = source.movedim(axis, -1).sort(-1)
    same = ~differ(ordered[..., 1:], ordered[..., :-1])
    pad = torch.nn.functional.pad
    tied = pad(same, (1, 0)) | pad(same, (0, 1))
    return torch.empty_like(tied).scatter_(-1, order, tied).movedim(-1, axis)
