"""An exported program as a graph on its example inputs.

Each node runs as it is converted, so that sizes and other scalars become plain numbers.
"""

import itertools
import keyword
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import COND, Argument, Block, Graph, Layout, Leaf, Node, Ref
from parityfuzz.ops import aten

# Pure ops that mean the same, or that pick one of the values which the original may give.
_STAND_INS = {
    "empty.memory_format": "zeros.default",
    "empty_like.default": "zeros_like.default",
    "empty_permuted.default": "zeros.default",
    "empty_strided.default": "zeros.default",
    "new_empty.default": "new_zeros.default",
    "lift_fresh_copy.default": "clone.default",
    "_unsafe_index.Tensor": "index.Tensor",
    "_unsafe_index_put.default": "index_put.default",
}


def to_graph(program: ExportedProgram) -> Graph:
    converter = _Converter()
    nodes: list[Node] = []
    with torch.no_grad():
        results = converter.run(program.graph_module, list(converter.leaves_of(program)), nodes)
    outputs = tuple(result.id for result in results if isinstance(result, Ref))
    if not outputs:
        raise BadInputError("the model returns no tensor, so there is nothing to compare")
    used = {*outputs, *(name for node in nodes for name in node.operands())}
    leaves = (leaf for leaf in converter.leaves if leaf.role == "input" or leaf.id in used)
    return Graph(tuple(leaves), tuple(nodes), outputs)


class _Converter:
    """In what it hands around, a Ref stands for a tensor, and all else for itself."""

    def __init__(self) -> None:
        self.leaves: list[Leaf] = []
        self._values: aten.Values = {}
        self._numbers = itertools.count()
        self._const_names = set(dir(torch.nn.Module())) | set(keyword.kwlist)

    def leaves_of(self, program: ExportedProgram) -> Iterator[Any]:
        args, kwargs = program.example_inputs
        given = iter(pytree.tree_leaves((args, kwargs)))
        state = {**program.state_dict, **program.constants}
        tied: dict[int, Ref] = {}
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                value = next(given)
                yield self._leaf(value, "input") if isinstance(value, torch.Tensor) else value
            elif isinstance(const := state.get(spec.target or ""), torch.Tensor):
                role = "parameter" if spec.kind == InputKind.PARAMETER else "buffer"
                if id(const) not in tied:
                    tied[id(const)] = self._leaf(const, role, self._const_name(str(spec.target)))
                yield tied[id(const)]
            else:
                raise BadInputError(f"the model needs {spec.arg.name!r}, which is no tensor")

    def _leaf(self, tensor: torch.Tensor, role: Any, name: str = "") -> Ref:
        if tensor.is_meta or tensor.layout != torch.strided or tensor.is_quantized:
            raise BadInputError(f"{name or 'an input'} is no dense tensor with values")
        order = () if tensor.is_contiguous() else tuple(tensor.dim_order())
        layout = Layout(order, int(tensor.storage_offset()) if role == "input" else 0)
        leaf = Leaf(self._id("x" if role == "input" else "c"), Array.of(tensor), role, name, layout)
        self.leaves.append(leaf)
        self._values[leaf.id] = aten.laid_out(leaf.value.torch(), layout)
        return Ref(leaf.id)

    def _const_name(self, path: str) -> str:
        name = path.replace(".", "_")
        while name in self._const_names:
            name += "_"
        self._const_names.add(name)
        return name

    def _id(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def run(self, module: fx.GraphModule, arguments: Sequence[Any], nodes: list[Node]) -> list[Any]:
        """Append the nodes of `module` to `nodes`, and return its flat results."""
        scope: dict[fx.Node, Any] = {}
        given = iter(arguments)
        for call in module.graph.nodes:
            args, kwargs = fx.node.map_arg((call.args, call.kwargs), scope.__getitem__)
            if call.op == "placeholder":
                scope[call] = next(given)
            elif call.op == "get_attr":
                scope[call] = operator.attrgetter(call.target)(module)
            elif call.op == "call_function":
                scope[call] = self._call(call.target, args, kwargs, _module_path(call), nodes)
            elif call.op != "output":
                raise BadInputError(f"the model calls {call.target}, which is no ATen op")
        return list(pytree.tree_leaves(args[0]))

    def _call(self, target: Any, args: Any, kwargs: Any, origin: str, nodes: list[Node]) -> Any:
        name = getattr(target, "__name__", str(target))
        if target is operator.getitem:
            return args[0][args[1]]
        if target is torch.ops.higher_order.cond:
            return self._cond(*args, origin=origin, nodes=nodes)
        if name == "wrap_with_set_grad_enabled":
            return self.run(args[1], args[2:], nodes)
        if name == "wrap_with_autocast" and not args[2]:  # it switches autocast off
            return self.run(args[4], args[5:], nodes)
        try:
            if getattr(target, "namespace", None) == "aten":
                return self._aten(target, args, kwargs, origin, nodes)
            if not any(isinstance(leaf, Ref) for leaf in pytree.tree_leaves((args, kwargs))):
                result = target(*args, **kwargs)  # arithmetic on sizes
                if isinstance(result, int | float):
                    return result
            raise BadInputError("only ATen ops and cond have a reference")
        except (BadInputError, *aten.REJECTIONS) as error:
            place = f" in {origin}" if origin else ""
            reason = str(error).partition("\n")[0]
            raise BadInputError(f"cannot check {target}{place}: {reason}") from error

    def _aten(self, target: Any, args: Any, kwargs: Any, origin: str, nodes: list[Node]) -> Any:
        schema = target._schema
        if target is torch.ops.aten.detach_.default:
            return args[0]
        returns_tensors = any("Tensor" in str(result.type) for result in schema.returns)
        if not returns_tensors and not schema.is_mutable:  # a size, an item or an assertion
            args, kwargs = pytree.tree_map_only(Ref, lambda r: self._values[r.id], (args, kwargs))
            return target(*args, **kwargs)
        op = _STAND_INS.get(target.__name__, target.__name__)
        named = dict(zip((a.name for a in schema.arguments), args, strict=False)) | kwargs
        wanted = aten.parameter_names(op)
        node = Node(op, {k: _argument(v) for k, v in named.items() if k in wanted}, ())
        aten.require_pure(node)
        results = self._define(aten.run_node(node, self._values))
        nodes.append(Node(op, node.args, _ids(results), origin=origin))
        single = len(schema.returns) == 1 and str(schema.returns[0].type) == "Tensor"
        return results[0] if single else results

    def _cond(
        self, pred: Any, then: Any, otherwise: Any, operands: Any, *, origin: str, nodes: list[Node]
    ) -> list[Any]:
        if not isinstance(pred, Ref):
            return self.run(then if pred else otherwise, operands, nodes)
        tensors = tuple(operand for operand in operands if isinstance(operand, Ref))
        branches = []
        for branch in (then, otherwise):
            inner: list[Node] = []
            parameters = self._define([self._values[tensor.id] for tensor in tensors])
            fresh = iter(parameters)
            results = self.run(
                branch, [next(fresh) if o in tensors else o for o in operands], inner
            )
            if not all(isinstance(result, Ref) for result in results):
                raise BadInputError("cannot check a cond whose branches return numbers")
            branches.append(Block(_ids(parameters), tuple(inner), _ids(results)))
        taken = branches[0 if self._values[pred.id] else 1]
        results = self._define([self._values[name] for name in taken.outputs])
        arguments: dict[str, Argument] = {"pred": pred, "operands": tensors}
        nodes.append(Node(COND, arguments, _ids(results), tuple(branches), origin))
        return results

    def _define(self, tensors: Sequence[torch.Tensor]) -> list[Ref]:
        refs = [Ref(self._id("v")) for _ in tensors]
        self._values.update(zip(_ids(refs), tensors, strict=True))
        return refs


def _ids(refs: Sequence[Ref]) -> tuple[str, ...]:
    return tuple(ref.id for ref in refs)


def _argument(value: Any) -> Argument:
    def id_of(item: Any) -> str:
        if not isinstance(item, Ref):
            raise BadInputError(f"a graph cannot hold an argument of type {type(item).__name__}")
        return item.id

    return aten.to_argument(value, id_of)


def _module_path(call: fx.Node) -> str:
    stack = list((call.meta.get("nn_module_stack") or {}).values())
    return str(stack[-1][0]) if stack else ""
