"""Back ends that round differently from eager torch, but are right. None may give a finding.

They share no code with the oracle. Each is a function that runs one node.
"""

import math
import re

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.integer_kernels import integer_kernels
from benchmarks.other_algorithms import ALGORITHMS
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph, Node, Round
from parityfuzz.cases.plan import GRADIENTS, STATE
from parityfuzz.emit.torch_module import const_name, to_module
from parityfuzz.ops import aten, grids
from parityfuzz.targets.graph_runs import observe_rounds

TRANSCENDENTAL = re.compile(
    r"a?(sin|cos|tan)h?|atan2|[cs]?elu|gelu|silu|mish|erfc?|exp(2|m1)?|hypot|pow|rsqrt|sigmoid"
    r"|softmax|softplus|log(10|1p|2|it|_sigmoid|_softmax|addexp|sumexp)?"
)
# For each product: its factors, with the axis of each that is summed over.
CONTRACTED = {
    "mm": {"self": -1, "mat2": -2},
    "bmm": {"self": -1, "mat2": -2},
    "matmul": {"self": -1, "other": -2},
    "mv": {"self": -1, "vec": -1},
    "dot": {"self": -1, "tensor": -1},
    "addmm": {"mat1": -1, "mat2": -2},
    "baddbmm": {"batch1": -1, "batch2": -2},
    "linear": {"input": -1, "weight": -1},
    "scaled_dot_product_attention": {"query": -1, "key": -1},
    **{name: {"input": 1, "weight": 1} for name in ("conv1d", "conv2d", "convolution")},
}
ORDERLESS = ("prod", "var", "std", "var_mean", "logsumexp", "linalg_vector_norm", "nansum")


def observe(graph: Graph, step) -> tuple[Round, ...]:
    if GRADIENTS in graph.features:  # backward ops are no nodes, so a mode rounds them otherwise
        module = to_module(graph)
        with aten.without_onednn(), _EachOp(step):
            return observe_rounds(graph, module, shows_inputs=True, model=module)
    module = to_module(graph) if graph.features else None

    def run(*inputs):
        values = {
            leaf.id: torch.tensor(x, dtype=leaf.value.torch().dtype) if leaf.is_number else x
            for leaf, x in zip(graph.inputs, inputs, strict=True)
        }
        if STATE in graph.features:
            values |= {leaf.id: getattr(module, const_name(leaf)) for leaf in graph.consts}
        else:
            values |= {x.id: aten.laid_out(x.value.torch(), x.layout) for x in graph.consts}
        aten.run_nodes(graph.nodes, values, step)
        return [values[name] for name in graph.outputs]

    return observe_rounds(graph, run, shows_inputs=True, model=module)


class _EachOp(TorchDispatchMode):
    """Runs each call of torch's own, forward and backward, as a node."""

    def __init__(self, step) -> None:
        super().__init__()
        self._step = step

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        values: aten.Values = {}

        def id_of(tensor):
            values[name := f"x{len(values)}"] = tensor
            return name

        result = func(*args, **(kwargs or {}))
        results = result if isinstance(result, (list, tuple)) else [result]
        if func._schema.is_mutable or func.is_view or not all(map(_is_floats, results)):
            return result
        names = (argument.name for argument in func._schema.arguments)
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        node = Node(func.__name__, {k: aten.to_argument(v, id_of) for k, v in given.items()}, ())
        try:
            others = self._step(node, values)
        except BadInputError:  # such as `empty`
            return result
        return others if isinstance(result, (list, tuple)) else others[0]


def _is_floats(value) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _replacing(compute):
    """Runs a node eagerly, for its aliases and strides, then writes in what `compute` gives."""

    def step(node: Node, values: aten.Values) -> aten.Results:
        arguments = {name: aten.from_argument(a, values) for name, a in node.args.items()}
        writes = node.name.endswith("_")
        copied = {**arguments, "self": arguments["self"].clone()} if writes else arguments
        other = compute(node, copied)
        results = aten.call(node.op, arguments)
        storages = {values[name].untyped_storage()._cdata for name in node.operands()}
        for result, value in zip(results, other or (), strict=False):
            # A gradient that nobody asked for, or scratch, such as embedding_bag's later results.
            if value is None or result.shape != value.shape or result._is_zerotensor():
                continue
            if writes or result.untyped_storage()._cdata not in storages:
                result.copy_(value)
        return results

    step.__name__ = compute.__name__
    return step


def _is_rounded(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float64))


def _map_floats(arguments: dict, change) -> dict:
    def mapped(value):
        if isinstance(value, list):
            return [mapped(item) for item in value]
        is_float = isinstance(value, torch.Tensor) and _is_rounded(value)
        return change(value) if is_float else value

    return {name: mapped(value) for name, value in arguments.items()}


def eager(node: Node, values: aten.Values) -> aten.Results:
    return aten.run_node(node, values)


@_replacing
def rounded_from_float64(node: Node, arguments: dict):
    first = next((value for value in arguments.values() if isinstance(value, torch.Tensor)), None)
    if node.name.startswith("nan_to_num") or aten.resolve(node.op).is_view:
        return None
    if grids.has_grid(node):  # torch has no float64 kernels for these
        return None
    if node.name.endswith("dist_backward"):  # it finds a maximum by equality with the rounded one
        return None
    wide = _map_floats(arguments, _widened)
    if getattr(wide.get("dtype"), "is_floating_point", False):
        wide["dtype"] = torch.float64
    if node.name == "rms_norm" and wide.get("eps") is None:
        wide["eps"] = torch.finfo(torch.promote_types(first.dtype, torch.float32)).eps
    return aten.call(node.op, wide)


@_replacing
@aten.without_onednn()  # on some CPUs, its bfloat16 convolution lets a NaN out of its window
def reversed_sums(node: Node, arguments: dict):
    name, source = node.name, arguments.get("self")
    if name in CONTRACTED:
        if arguments.get("groups", 1) > 1 or arguments.get("transposed"):
            return None
        if name.startswith("conv") and arguments["input"].ndim != arguments["weight"].ndim:
            return None
        axes = {r: max(axis, -arguments[r].ndim) for r, axis in CONTRACTED[name].items()}
        return aten.call(node.op, arguments | {r: arguments[r].flip(a) for r, a in axes.items()})
    if not isinstance(source, torch.Tensor) or not source.is_floating_point() or not source.ndim:
        return None
    given = arguments.get("dim")
    axes = [given] if isinstance(given, int) else given or list(range(source.ndim))
    if name in ("sum", "mean") and source.numel() and not arguments.get("dtype"):
        # One by one, from the end: the least accurate order that a real kernel uses.
        rows = source.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1).flip(0)
        with np.errstate(all="ignore"):
            rows = rows.to(torch.promote_types(rows.dtype, torch.float32)).numpy()
            total = torch.as_tensor(np.cumsum(rows, 0, dtype=rows.dtype)[-1])
        total = total / len(rows) if name == "mean" else total
        return [total.reshape(aten.call(node.op, arguments)[0].shape)]
    if name in ORDERLESS or name in ("sum", "mean"):
        return aten.call(node.op, arguments | {"self": source.flip(axes)})
    if name in ("softmax", "log_softmax"):
        return [aten.call(node.op, arguments | {"self": source.flip(axes)})[0].flip(axes)]
    return None


@_replacing
def last_bit_errors(node: Node, arguments: dict):
    if not TRANSCENDENTAL.fullmatch(node.name.strip("_")):
        return None
    result = aten.call(node.op, arguments)[0]
    if not result.is_floating_point():
        return None
    generator = torch.Generator().manual_seed(result.numel())
    towards = torch.where(torch.rand(result.shape, generator=generator) < 0.5, -math.inf, math.inf)
    moved = torch.nextafter(result, towards.to(result.dtype))
    return [torch.where(result.isfinite() & (result != 0), moved, result)]


@_replacing
def other_algorithms(node: Node, arguments: dict):
    """In the operands' own precision, and with other signs in a factorization."""
    algorithm = ALGORITHMS.get(node.op)
    return algorithm and algorithm(**(aten.defaults(node.op) | arguments))


BACK_ENDS = {
    step.__name__: step
    for step in (eager, rounded_from_float64, reversed_sums, last_bit_errors, other_algorithms)
}
QUANTIZED_BACK_ENDS = BACK_ENDS | {integer_kernels.__name__: integer_kernels}
