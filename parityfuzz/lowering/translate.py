"""From ATen calls to a program: one rule for each op, with constants folded on the way."""

import functools
from collections.abc import Sequence

import torch

from parityfuzz.lowering import builder
from parityfuzz.lowering.algebra import dtypes
from parityfuzz.lowering.algebra.layouts import in_stored_order
from parityfuzz.lowering.algebra.logic import where
from parityfuzz.lowering.algebra.tensor import Constant, Tensor, expand, full, require_carried
from parityfuzz.lowering.aliasing import Aliases, mutates
from parityfuzz.lowering.builder import Builder, unsupported
from parityfuzz.lowering.program import INPUT, Port, Program
from parityfuzz.lowering.rules import RULES
from parityfuzz.lowering.source import COND, Block, Op, Source, bind, run_in_torch, schema

Values = dict[str, Tensor]


def translate(source: Source, weights_dtype: str = "float32") -> Program:
    """The weights that take up the room are rounded to `weights_dtype`."""
    calls, halves = Builder(weights_dtype), weights_dtype == "float16"
    token = builder.current.set(calls)
    try:
        ports = [_port(calls, index, example) for index, example in enumerate(source.inputs)]
        leaves = [_input(port) for port in ports]
        for name, tensor in source.weights:
            leaves.append(dtypes.from_torch(_halved(tensor) if halves and name else tensor, name))
        examples = [*source.inputs, *(tensor for _, tensor in source.weights)]
        values = _lower_block(source.body, leaves, examples, writable=len(ports))
        calls.origin = "output"
        outputs = [values[name] for name in source.body.outputs]
        written = [
            (index, calls.readable(values[name].base()))
            for index, name in enumerate(source.body.parameters[: len(ports)])
            if values[name] is not leaves[index]
        ]
        read = [Port(calls.readable(x.base()), x.shape, x.dtype) for x in outputs]
        return calls.finish(ports, read, written)
    finally:
        builder.current.reset(token)


def _halved(weight: torch.Tensor) -> torch.Tensor:
    """Vectors are small and often sensitive, and a mask's -1e9 must not become infinite."""
    if weight.dtype != torch.float32 or weight.ndim < 2:
        return weight
    rounded = weight.half().float()
    return rounded if torch.equal(rounded.isinf(), weight.isinf()) else weight


def _port(calls: Builder, index: int, example: torch.Tensor) -> Port:
    dtype = dtypes.dtype_name(example.dtype)
    require_carried(dtype)
    call = calls.add(INPUT, (example.numel(), 1, 1, 1), (), (index,))
    return Port(call, tuple(example.shape), dtype)


def _input(port: Port) -> Tensor:
    if 0 in port.shape:
        return full(port.shape, 0, port.dtype)
    x = Tensor(port.shape, port.dtype, port.call)
    return dtypes.exact(x) if port.dtype in ("int32", "int64") else x


def _lower_block(
    block: Block, arguments: Sequence[Tensor], examples: Sequence[torch.Tensor], writable: int = 0
) -> Values:
    """Every value as it stands at the end. Only the first `writable` arguments may change."""
    calls = builder.current.get()
    values = dict(zip(block.parameters, arguments, strict=True))
    fixed = [(name, values[name]) for name in block.parameters[writable:]]
    aliases = Aliases(block, examples) if mutates(block) else None
    for position, op in enumerate(block.ops):
        calls.origin = op.name
        results = _lower_cond(op, values, aliases) if op.name == COND else _lower_op(op, values)
        if aliases and op.name != COND and schema(op.name).writes:
            target = op.args[schema(op.name).writes[0]].id
            results = [expand(dtypes.cast(results[0], values[target].dtype), values[target].shape)]
            aliases.write(values, target, results[0], position)
            if any(values[name] is not before for name, before in fixed):
                raise unsupported("it writes to a weight or to an operand of a branch")
        values.update(zip(op.results, results, strict=True))
    return values


def _lower_op(op: Op, values: Values) -> Sequence[Tensor]:
    found, operands = schema(op.name), {name: values[name] for name in op.operands()}
    if _depends_on_memory(op.name):
        raise unsupported("it reads or changes strides, or writes to more than its first operand")
    if all(isinstance(x.data, Constant) for x in operands.values()) and not _is_seeded(op.name):
        return _fold(op, operands)
    rule = RULES.get(_functional(op.name) if found.writes else op.name)
    if rule is None:
        raise unsupported("it has no rule")
    args = found.defaults | bind(op.args, values)
    positional = [args.pop(name) for name in found.positional]
    if _is_elementwise(op.name):
        return [in_stored_order(functools.partial(rule, **args), *positional)]
    result = rule(*positional, **args)
    return [result] if isinstance(result, Tensor) else result


def _functional(op: str) -> str:
    """Of an in-place op, such as "add_.Tensor" or "__iand__.Tensor"."""
    return op.replace("__i", "__", 1) if op.startswith("__i") else op.replace("_.", ".")


@functools.cache
def _depends_on_memory(op: str) -> bool:
    found = schema(op)
    reshapes = torch.Tag.inplace_view in found.overload.tags and op != "detach_.default"
    return reshapes or "as_strided" in op or found.writes not in ((), ("self",))


@functools.cache
def _is_elementwise(op: str) -> bool:
    overload = schema(op).overload
    return torch.Tag.pointwise in overload.tags and len(overload._schema.returns) == 1


@functools.cache
def _is_seeded(op: str) -> bool:
    return torch.Tag.nondeterministic_seeded in schema(op).overload.tags


def _fold(op: Op, operands: Values) -> list[Tensor]:
    names = (x.data.name for x in operands.values() if isinstance(x.data, Constant) and x.size)
    name = next(filter(None, names), "")
    results = run_in_torch(op, {key: dtypes.to_torch(x) for key, x in operands.items()})
    return [dtypes.from_torch(result, name) for result in results]


def _lower_cond(op: Op, values: Values, aliases: Aliases | None) -> Sequence[Tensor]:
    """ggml has no control flow, so both branches run and the predicate selects."""
    args = bind(op.args, values)
    examples = bind(op.args, aliases.examples)["operands"] if aliases else ()
    predicate = dtypes.tensor_of(args["pred"], "bool").reshape()

    def outputs(branch: Block) -> list[Tensor]:
        inner = _lower_block(branch, args["operands"], examples)
        builder.current.get().origin = COND
        return [inner[name] for name in branch.outputs]

    if predicate.known is not None:
        return outputs(op.branches[0 if predicate.known else 1])
    pairs = list(zip(*map(outputs, op.branches), strict=True))
    if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
        raise unsupported("its branches differ in shape or dtype")
    return [where(predicate, a, b).typed(a.dtype) for a, b in pairs]
