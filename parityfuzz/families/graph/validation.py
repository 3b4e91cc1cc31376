"""Refuses a loaded graph that is malformed, impure or too large, before it can do harm."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence

import torch

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import COND, CONTROL, SCAN, Block, Graph, Leaf, Node, Ref
from parityfuzz.emit.torch_module import const_name, forward_lines
from parityfuzz.ops import aten, loops, sizes
from parityfuzz.ops.feature_rules import feature_flaw
from parityfuzz.ops.table import record

MAX_NODES = 20_000
MAX_DEPTH = 4
MAX_ROUNDS = 16
MAX_RANK = 16
MAX_ELEMENTS = 2**27  # of one tensor
MAX_TOTAL_ELEMENTS = 2**29  # of all the storage in one round

_ID = re.compile(r"[a-z][0-9]{1,9}", re.ASCII)


def validate(graph: Graph) -> None:
    if not graph.outputs:
        raise BadInputError("the graph has no outputs")
    if len(set(graph.rounds)) > MAX_ROUNDS:
        raise BadInputError(f"the graph has more than {MAX_ROUNDS} sets of inputs")
    for leaf in graph.leaves:
        _check_leaf(leaf)
    if flaw := feature_flaw(graph):
        raise BadInputError(flaw)
    _check_names(graph)
    if _count(graph.nodes, 0) > MAX_NODES:
        raise BadInputError(f"the graph has more than {MAX_NODES:,} nodes")
    _check_block([leaf.id for leaf in graph.leaves], graph.nodes, graph.outputs)
    list(forward_lines(graph))
    for index in sorted(set(graph.rounds)):
        with warnings.catch_warnings(action="ignore"):
            _CarefulRun(must_succeed=index == 0).run(graph.nodes, aten.leaf_tensors(graph, index))


def _check_leaf(leaf: Leaf) -> None:
    value, layout = leaf.value, leaf.layout
    dtype = getattr(torch, value.dtype, None) if value.dtype in vars(torch) else None
    if not isinstance(dtype, torch.dtype):
        raise BadInputError(f"leaf {leaf.id!r} has the unknown dtype {value.dtype!r}")
    if len(value.shape) > MAX_RANK or not all(0 <= size <= MAX_ELEMENTS for size in value.shape):
        raise BadInputError(f"leaf {leaf.id!r} has an impossible shape, or over {MAX_RANK} axes")
    if layout.offset < 0 or (layout.order and sorted(layout.order) != [*range(len(value.shape))]):
        raise BadInputError(f"the layout of leaf {leaf.id!r} does not fit its shape")
    if value.size + layout.offset > MAX_ELEMENTS:
        raise BadInputError(f"leaf {leaf.id!r} has more than {MAX_ELEMENTS:,} elements")
    for array in (value, *leaf.reruns):
        if array.dtype != value.dtype:
            raise BadInputError(f"leaf {leaf.id!r} changes its dtype or shape between rounds")
        if len(array.data) != array.size * dtype.itemsize:
            raise BadInputError(f"the values of leaf {leaf.id!r} do not fill its shape")
    if leaf.reruns and leaf.role != "input":
        raise BadInputError(f"const {leaf.id!r} changes between rounds: only inputs can")


def _check_names(graph: Graph) -> None:
    taken = set(dir(torch.nn.Module()))
    for name in map(const_name, graph.consts):
        if "." in name or name in taken:
            raise BadInputError(f"the const name {name[:80]!r} has a dot, or is already taken")
        taken.add(name)


def _count(nodes: Sequence[Node], depth: int) -> int:
    if depth > MAX_DEPTH:
        raise BadInputError(f"the graph nests cond more than {MAX_DEPTH} deep")
    blocks = (block for node in nodes for block in node.branches)
    return len(nodes) + sum(_count(block.nodes, depth + 1) for block in blocks)


def _check_block(given: Sequence[str], nodes: Sequence[Node], outputs: Sequence[str]) -> None:
    defined: set[str] = set()

    def define(names: Sequence[str]) -> None:
        for name in names:
            if not _ID.fullmatch(name):
                raise BadInputError(f"{name[:80]!r} is not a value id, such as 'v3'")
            if name in defined:
                raise BadInputError(f"the value {name!r} is defined twice")
            defined.add(name)

    def read(names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in defined]:
            raise BadInputError(f"the value {missing[0][:80]!r} is used, but not defined before")

    define(given)
    for node in nodes:
        read(list(node.needs()))
        if node.op == COND:
            _check_cond(node)
        elif node.op in CONTROL:
            _check_loop(node)
        elif node.branches:
            raise BadInputError(f"{node.op!r} has branches: only cond and the loops can")
        else:
            aten.require_pure(node)
        if not node.results:
            raise BadInputError(f"{node.op!r} names no results")
        define(node.results)
    read(outputs)


def _check_cond(node: Node) -> None:
    operands = node.args.get("operands")
    if node.args.keys() != {"pred", "operands"} or len(node.branches) != 2:
        raise BadInputError("cond needs the arguments pred and operands, and two branches")
    if not isinstance(operands, tuple) or not all(isinstance(one, Ref) for one in operands):
        raise BadInputError("the operands of cond must be a list of values")
    for block in node.branches:
        if (len(block.parameters), len(block.outputs)) != (len(operands), len(node.results)):
            raise BadInputError("a branch does not match the operands and results of its cond")
        _check_block(block.parameters, block.nodes, block.outputs)


def _check_loop(node: Node) -> None:
    counts = ("carried", "scanned") if node.op == SCAN else ()
    operands, blocks = node.args.get("operands"), CONTROL[node.op]
    if node.args.keys() != {"operands", *counts} or len(node.branches) != len(blocks):
        arguments = ", ".join(("operands", *counts))
        raise BadInputError(f"{node.op} needs {arguments}, and the blocks {', '.join(blocks)}")
    if not isinstance(operands, tuple) or not all(isinstance(one, Ref) for one in operands):
        raise BadInputError(f"the operands of {node.op} must be a list of values")
    if any(node.args[count] not in range(1, len(operands)) for count in counts):
        raise BadInputError("scan must carry some of its operands, and scan some")
    for block, outputs in zip(node.branches[::-1], (len(node.results), 1), strict=False):
        if (len(block.parameters), len(block.outputs)) != (len(operands), outputs):
            raise BadInputError(f"a block does not match the operands and results of {node.op}")
        _check_block(block.parameters, block.nodes, block.outputs)


class _CarefulRun:
    """Runs each node, but first makes sure that its results will be of a bearable size."""

    def __init__(self, must_succeed: bool) -> None:
        self._must_succeed, self._elements, self._trips = must_succeed, 0, 0

    def run(self, nodes: Sequence[Node], values: aten.Values) -> None:
        try:
            self._run(nodes, values)
        except aten.REJECTIONS as error:
            if self._must_succeed:
                reason = str(error).partition("\n")[0][:200]
                raise BadInputError(f"torch rejects the graph: {reason}") from error

    def _run(self, nodes: Sequence[Node], values: aten.Values) -> None:
        for node in nodes:
            if node.op == COND:
                operands = aten.from_argument(node.args["operands"], values)
                taken = 0 if aten.from_argument(node.args["pred"], values) else 1
                scopes = [dict(zip(b.parameters, operands, strict=True)) for b in node.branches]
                for arm, (block, scope) in enumerate(zip(node.branches, scopes, strict=True)):
                    (self._run if arm == taken else _CarefulRun(False).run)(block.nodes, scope)
                results = tuple(scopes[taken][name] for name in node.branches[taken].outputs)
            elif node.branches:
                operands = aten.from_argument(node.args["operands"], values)
                results = tuple(loops.run(node, operands, self._run_trip))
            else:
                _refuse_if_huge(sizes.with_numbers(node, values), values)
                results = aten.run_node(node, values)
                self._elements += sum(x.numel() for x in results if not x._is_view())
            if self._elements > MAX_TOTAL_ELEMENTS:
                raise BadInputError(f"the graph makes more than {MAX_TOTAL_ELEMENTS:,} elements")
            values.update(zip(node.results, results, strict=True))

    def _run_trip(self, block: Block, given: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        self._trips += 1
        if self._trips > MAX_NODES:  # loops in loops multiply
            raise BadInputError(f"the graph's loops make more than {MAX_NODES:,} trips")
        scope = dict(zip(block.parameters, given, strict=True))
        self._run(block.nodes, scope)
        return [scope[name] for name in block.outputs]


def _refuse_if_huge(node: Node, values: Mapping[str, torch.Tensor]) -> None:
    operands = [values[name] for name in node.operands()]
    atoms = [a for x in node.args.values() for a in (x if isinstance(x, tuple) else (x,))]
    numbers = [abs(a) for a in atoms if isinstance(a, (int, float)) and 0 < abs(a) < math.inf]
    # No result outgrows the square of all the sizes in sight, so small calls need no dry run.
    sides = [*(max(n, 1 / n) + 1 for n in numbers), *(max(s, 1) for x in operands for s in x.shape)]
    by_values = record(node.name).sized_by_values
    if not by_values and sum(map(math.log2, sides)) * 2 <= math.log2(MAX_ELEMENTS):
        return
    if by_values and any(
        isinstance(node.args.get(arg_name), Ref) for arg_name in ("repeats", "self")
    ):
        counts = values[list(node.operands())[-1]]
        largest = float(counts.double().abs().max()) if counts.numel() else 0
        size = max([largest, *numbers]) * operands[0].numel()
        if not counts.is_floating_point() and size > MAX_ELEMENTS:
            _refuse(node)
    arguments = {
        arg_name: aten.from_argument(argument, {n: values[n].to("meta") for n in node.operands()})
        for arg_name, argument in node.args.items()
    }
    if "device" in aten.parameter_names(node.op):
        arguments["device"] = "meta"
    try:
        results = aten.call(node.op, arguments)
    except aten.REJECTIONS:
        return  # its size depends on its operands' values, or the real run will say what is wrong
    if any(result.numel() > MAX_ELEMENTS for result in results):
        _refuse(node)


def _refuse(node: Node) -> None:
    raise BadInputError(f"{node.op} would make a tensor of more than {MAX_ELEMENTS:,} elements")
