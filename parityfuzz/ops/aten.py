"""The meaning of a node: from names and JSON arguments to calls of torch, and back."""

import contextlib
import functools
import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import (
    COND,
    CONTROL,
    Argument,
    Block,
    Graph,
    Layout,
    Leaf,
    Node,
    Ref,
    Size,
    TorchConstant,
    all_nodes,
)
from parityfuzz.cases.plan import STATE
from parityfuzz.ops import loops, sizes
from parityfuzz.ops.calls import overlapping
from parityfuzz.ops.unchecked import SIZES_FIT

Values = dict[str, torch.Tensor]
Results = tuple[torch.Tensor, ...]

# What torch raises for a call that makes no sense.
REJECTIONS = (RuntimeError, ValueError, TypeError, LookupError, ArithmeticError, AssertionError)

_TORCH_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
# Files, uninitialised or unchecked memory, and changes to a tensor's storage.
_IMPURE = re.compile(
    r"from_file|(new_)?empty.*|.*resize.*|set_?|set_data|_unsafe_(?!view).*|_reshape_alias.*"
    r"|.*_unsafe|_test_.*|_foobar|record_stream|.*pin_memory|.*sparse.*|_nested_.*"
)
# torch tags these as random, but they are not while the named argument is zero or false.
_RANDOM_UNLESS_OFF = ("dropout_p", "train", "training")

# A node names its op without a namespace. These are PT2E's: ATen's ops of the same names make
# tensors of a quantized dtype, which no graph can hold.
QUANTIZED = "quantized_decomposed"
QUANTIZED_MODULE = "torch.ao.quantization.fx._decomposed"  # importing it registers them
_QUANTIZED_NAMES = re.compile(r"(de)?quantize_per_(tensor|channel|token)")


def namespace_of(name: str) -> str:
    return QUANTIZED if _QUANTIZED_NAMES.fullmatch(name) else "aten"


def packet(name: str) -> Any:
    """The overloads of the op `name`, or None."""
    namespace = namespace_of(name)
    if namespace == QUANTIZED:
        importlib.import_module(QUANTIZED_MODULE)
    return getattr(getattr(torch.ops, namespace), name, None)


@functools.cache
def resolve(op: str) -> Any:
    """The overload that `op` names. It touches nothing but its own tensors."""
    name, _, overload = op.partition(".")
    found = None
    if re.fullmatch(r"\w+\.\w+", op, re.ASCII):
        found = getattr(packet(name), overload, None)
    if not isinstance(found, torch._ops.OpOverload):
        raise BadInputError(f"{op!r} is not an ATen op of torch {torch.__version__}")
    schema = found._schema
    if (
        _IMPURE.fullmatch(name)
        or not torch._C._dispatch_has_kernel(found.name())  # TorchScript builtins, such as save
        or not schema.returns
        or any("Tensor" not in str(result.type) for result in schema.returns)
        or any(argument.is_out for argument in schema.arguments)
        or (_is_seeded(found) and not any(a.name in _RANDOM_UNLESS_OFF for a in schema.arguments))
    ):
        raise BadInputError(f"{op!r} is not a pure ATen op")
    return found


def overloads(name: str, preferred: str = "") -> list[str]:
    """Those of the op `name` that a node may call, with the `preferred` one first."""
    found, listed = [], packet(name)
    for overload in sorted(listed.overloads() if listed else (), key=preferred.__ne__):
        with contextlib.suppress(BadInputError):
            resolve(op := f"{name}.{overload}")
            found.append(op)
    return found


def require_pure(node: Node) -> None:
    """Refuse a node that is impure by its op or by its arguments."""
    if _is_seeded(resolve(node.op)) and any(node.args.get(name) for name in _RANDOM_UNLESS_OFF):
        raise BadInputError(f"{node.op!r} is not a pure ATen op with these arguments: it is random")


def _is_seeded(overload: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in overload.tags


@functools.cache
def writes_in_place(op: str) -> bool:
    """Does it write values into its first argument, and return that?"""
    overload = resolve(op)
    alias = overload._schema.arguments[0].alias_info if overload._schema.arguments else None
    return alias is not None and alias.is_write and torch.Tag.inplace_view not in overload.tags


@functools.cache
def _mutates(op: str) -> bool:
    return op not in CONTROL and bool(resolve(op)._schema.is_mutable)


def writes(node: Node) -> bool:
    return not node.branches and writes_in_place(node.op)


def live_nodes(nodes: Sequence[Node], wanted: Iterable[str]) -> tuple[Node, ...]:
    """The nodes that `wanted` may depend on. Every write is one, since it acts through aliases."""
    live, kept = set(wanted), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.results) or any(_mutates(x.op) for x in all_nodes((node,))):
            kept.append(node)
            live.update(node.needs())
    return tuple(reversed(kept))


def varying_values(graph: Graph) -> set[str]:
    """The inputs, and all that is computed from one."""
    varying = {leaf.id for leaf in graph.inputs}
    for node in graph.nodes:
        if not varying.isdisjoint(node.operands()):
            varying.update(node.results)
    return varying


@functools.cache
def parameter_names(op: str) -> tuple[str, ...]:
    return tuple(argument.name for argument in resolve(op)._schema.arguments)


@functools.cache
def parameter_types(op: str) -> dict[str, str]:
    """Such as "Optional[List[int]]", "number" or "Optional[ScalarType]"."""
    types = {one.name: str(one.real_type) for one in resolve(op)._schema.arguments}
    return {name: kind.replace("SymInt", "int") for name, kind in types.items()}


@functools.cache
def size_parameters(op: str) -> frozenset[str]:
    """Those that take symbolic sizes."""
    spelled = str(resolve(op)._schema).partition(" -> ")[0]
    return frozenset(re.findall(r"SymInt\S* (\w+)", spelled))


@functools.cache
def defaults(op: str) -> dict[str, Any]:
    """The optional arguments of `op`, with their defaults as the schema spells them."""
    arguments = resolve(op)._schema.arguments
    return {a.name: a.default_value for a in arguments if a.has_default_value()}


def torch_constant(name: str) -> Any:
    found = vars(torch).get(name)
    if not isinstance(found, _TORCH_CONSTANTS):
        raise BadInputError(f"{name!r} is not a torch dtype, layout or memory format")
    return found


def to_argument(value: Any, id_of: Callable[[Any], str]) -> Argument:
    """A call's argument as data. `id_of` names what is no constant: a tensor, or its stand-in."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(to_argument(item, id_of) for item in value)  # type: ignore[misc]
    if isinstance(value, _TORCH_CONSTANTS):
        return TorchConstant(str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return value.type
    return Ref(id_of(value))


def from_argument(argument: Argument, values: Mapping[str, Any]) -> Any:
    if isinstance(argument, Ref):
        return values[argument.id]
    if isinstance(argument, tuple):
        return [from_argument(item, values) for item in argument]
    if isinstance(argument, TorchConstant):
        return torch_constant(argument.name)
    if isinstance(argument, Size):
        return sizes.value_of(argument, values[argument.of])
    return argument


@functools.cache
def kernel(op: str) -> Callable[..., Any]:
    """`op` as a function, which rejects the operands that torch would read or write past."""
    function, fits = resolve(op)._op, SIZES_FIT.get(op.partition(".")[0])
    if fits is None:
        return function  # type: ignore[no-any-return]

    def checked(*positional: Any, **named: Any) -> Any:
        given = dict(zip(parameter_names(op), positional, strict=False)) | named
        if not fits(defaults(op) | given):
            raise ValueError(f"the sizes of the operands of {op} do not match")
        with without_onednn():  # its kernels check even less
            return function(*positional, **named)

    return checked


def call(op: str, arguments: Mapping[str, Any]) -> Results:
    """Call `op` with arguments by their schema names."""
    result = kernel(op)(**arguments)
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def run_node(node: Node, values: Values) -> Results:
    return call(node.op, {name: from_argument(a, values) for name, a in node.args.items()})


def run_nodes(
    nodes: Sequence[Node], values: Values, step: Callable[[Node, Values], Results] = run_node
) -> Values:
    """Run `nodes` in order, adding their results to `values`. `step` runs one ATen node."""
    for node in nodes:
        results = _run_control(node, values, step) if node.branches else step(node, values)
        values.update(zip(node.results, results, strict=True))
    return values


def _run_control(node: Node, values: Values, step: Callable[[Node, Values], Results]) -> Results:
    def run_block(block: Block, given: Sequence[torch.Tensor]) -> Results:
        inner = run_nodes(block.nodes, dict(zip(block.parameters, given, strict=True)), step)
        return tuple(inner[name] for name in block.outputs)

    operands = from_argument(node.args["operands"], values)
    if node.op != COND:
        return tuple(loops.run(node, operands, run_block))
    return run_block(node.branches[0 if from_argument(node.args["pred"], values) else 1], operands)


@contextlib.contextmanager
def without_onednn() -> Iterator[None]:
    """oneDNN generates code for each new shape, which costs far more than a small convolution.

    NNPACK would take its place for a batch of 16, with transforms that blur values and spread NaN.
    """
    onednn, nnpack = torch._C._get_mkldnn_enabled(), torch._C._get_nnpack_enabled()
    torch._C._set_mkldnn_enabled(False)
    torch._C._set_nnpack_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(onednn)
        torch._C._set_nnpack_enabled(nnpack)


def strides(shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
    result, step = [0] * len(shape), 1
    for dim in reversed(layout.order or range(len(shape))):
        result[dim] = step
        step *= max(shape[dim], 1)
    return tuple(result)


def laid_out(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    """A contiguous `tensor` in `layout`: itself where that is the default, or else a copy."""
    if not layout.order and not layout.offset:
        return tensor
    storage = torch.zeros(layout.offset + tensor.numel(), dtype=tensor.dtype)
    view = storage.as_strided(tensor.shape, strides(tensor.shape, layout), layout.offset)
    return view.copy_(tensor)


def input_tensors(graph: Graph, index: int = 0) -> tuple[Any, ...]:
    """Fresh arguments for the call of one round."""
    inputs = graph.inputs
    values = _fresh(inputs, index)
    for leaf in graph.learnt:
        if leaf.role == "input":
            values[leaf.id].requires_grad_()
    return tuple([values[x.id].item() if x.is_number else values[x.id] for x in inputs])


def leaf_tensors(graph: Graph, index: int = 0) -> Values:
    """Fresh tensors for the inputs and consts, as one round finds them."""
    if STATE not in graph.features:
        return _fresh(graph.leaves, index)
    consts = _fresh(graph.consts, 0)
    for earlier in range(index):
        run_nodes(graph.nodes, _fresh(graph.inputs, earlier) | consts)
    return _fresh(graph.inputs, index) | consts


def _fresh(leaves: Sequence[Leaf], index: int) -> Values:
    values = {}
    for leaf in leaves:
        values[leaf.id] = laid_out(leaf.in_round(index).torch(), leaf.layout)
        if leaf.overlap and index >= leaf.overlap.from_round:
            other = leaf.overlap.other
            values[other], values[leaf.id] = overlapping(values[other], values[leaf.id])
    return values


def written_leaves(graph: Graph) -> set[str]:
    """Those that the first round writes to, through any alias."""
    tensors = leaf_tensors(graph)
    versions = {name: tensor._version for name, tensor in tensors.items()}
    run_nodes(graph.nodes, tensors)
    return {name for name, version in versions.items() if tensors[name]._version != version}


def run_eagerly(graph: Graph, index: int = 0) -> Values:
    """Every value of one round, in the graph's own dtypes, as it stands at the end."""
    return run_nodes(graph.nodes, leaf_tensors(graph, index))


def arrays(outputs: Any) -> tuple[Array, ...]:
    """What a model returned, one tensor or a sequence of them, as data."""
    return tuple(map(Array.of, outputs if isinstance(outputs, (list, tuple)) else (outputs,)))
