"""The front end for `torch.export`."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from parityfuzz.lowering.errors import LoweringError, UnsupportedOpError
from parityfuzz.lowering.source import COND, Block, Op, Source, Use, schema


def read_exported(program: ExportedProgram, examples: Sequence[Any] | None = None) -> Source:
    """Inputs and outputs are the tensors among the program's, in flattened order."""
    if examples is None and program.example_inputs is None:
        raise LoweringError("the exported program has no example inputs: pass some to lower()")
    given = _pytree.tree_leaves(program.example_inputs if examples is None else tuple(examples))
    tensors = [value.detach() for value in given if isinstance(value, torch.Tensor)]
    nodes = {node.name: node for node in program.graph.nodes}
    state = {**program.state_dict, **program.constants}
    inputs, weights = [], {}
    for spec in program.graph_signature.input_specs:
        name = spec.arg.name
        if spec.kind == InputKind.USER_INPUT:
            if isinstance(nodes[name].meta.get("val"), torch.Tensor):
                inputs.append(name)
        elif isinstance(tensor := state.get(spec.target or ""), torch.Tensor):
            literal = spec.kind == InputKind.CONSTANT_TENSOR and "lifted_tensor" in name
            weights[name] = ("" if literal else str(spec.target), tensor.detach())
        else:
            raise UnsupportedOpError("input", f"{name} is not a tensor")
    _check_examples(tensors, [nodes[name].meta["val"] for name in inputs])
    block = _read_block(program.graph_module)
    ops, outputs = list(block.ops), []
    for output, result in zip(program.graph_signature.output_specs, block.outputs, strict=True):
        if output.kind == OutputKind.USER_OUTPUT:
            outputs += [result] if result else []
        elif output.kind == OutputKind.USER_INPUT_MUTATION:
            args = {"self": Use(str(output.target)), "src": Use(result)}
            ops.append(Op("copy_.default", args, (f"{output.target}:written",)))
        else:
            raise UnsupportedOpError("output", f"the model writes to its state {output.target}")
    body = Block((*inputs, *weights), tuple(ops), tuple(outputs))
    return Source(body, tuple(tensors), tuple(weights.values()))


def _check_examples(examples: list[torch.Tensor], traced: list[torch.Tensor]) -> None:
    if any(not isinstance(size, int) for tensor in traced for size in tensor.shape):
        raise UnsupportedOpError("input", "a shape is dynamic: export with static shapes")
    seen, expected = ([(t.dtype, tuple(t.shape)) for t in each] for each in (examples, traced))
    if seen != expected:
        raise LoweringError(f"the inputs are {seen}, but the program was exported for {expected}")


def _read_block(module: fx.GraphModule) -> Block:
    reader = _Reader()
    parameters = tuple(node.name for node in module.graph.nodes if node.op == "placeholder")
    outputs = reader.read(module, parameters, "")
    return Block(parameters, tuple(reader.ops), outputs)


class _Reader:
    def __init__(self) -> None:
        self.ops: list[Op] = []

    def read(self, module: Any, parameters: Sequence[str], prefix: str) -> tuple[str, ...]:
        """Append the ops of `module`. An output that is None has an empty id."""
        ids: dict[fx.Node, Any] = {}  # an id, a tuple of ids, or a submodule
        arguments = iter(parameters)
        for node in module.graph.nodes:
            if node.op == "placeholder":
                ids[node] = next(arguments)
            elif node.op == "get_attr":
                ids[node] = getattr(module, node.target)
            elif node.op == "call_function":
                ids[node] = self._read_call(node, ids, prefix + node.name)
        outputs = module.graph.output_node().args[0]
        if any(not isinstance(output, fx.Node | None) for output in outputs):
            raise UnsupportedOpError("output", "the model returns something other than tensors")
        return tuple("" if output is None else ids[output] for output in outputs)

    def _read_call(self, node: fx.Node, ids: dict[fx.Node, Any], name: str) -> Any:
        target: Any = node.target
        args: Any = node.args
        higher = torch.ops.higher_order
        if target is operator.getitem:
            return ids[args[0]][args[1]]
        if target is higher.wrap_with_set_grad_enabled:
            return self.read(ids[args[1]], [ids[operand] for operand in args[2:]], f"{name}/")
        if target is higher.wrap_with_autocast and not args[2]:  # switched off
            return self.read(ids[args[4]], [ids[operand] for operand in args[5:]], f"{name}/")
        if target is torch.ops.aten._assert_tensor_metadata.default:
            return None
        value = node.meta.get("val")
        several = isinstance(value, list | tuple)
        values: Any = value if several else [value]
        results = tuple(f"{name}:{index}" for index in range(len(values)))
        is_aten = isinstance(target, torch._ops.OpOverload) and target.namespace == "aten"
        op = str(target).removeprefix("aten.") if is_aten else getattr(target, "__name__", "")
        if not is_aten and target is not higher.cond:
            raise UnsupportedOpError(op, "it is not an ATen op")
        if not all(isinstance(each, torch.Tensor) for each in values):
            raise UnsupportedOpError(op, "it returns something other than tensors")
        if is_aten:
            named = dict(zip(schema(op).positional, args, strict=False)) | dict(node.kwargs)
            self.ops.append(Op(op, {k: _argument(v, ids) for k, v in named.items()}, results))
        else:
            named = {"pred": _argument(args[0], ids), "operands": _argument(args[3], ids)}
            branches = _read_block(ids[args[1]]), _read_block(ids[args[2]])
            self.ops.append(Op(COND, named, results, branches))
        return results if several else results[0]


def _argument(value: Any, ids: dict[fx.Node, Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_argument(item, ids) for item in value]
    return Use(ids[value]) if isinstance(value, fx.Node) else value
