"""A stand-in for torch.export and its decompositions, for the fast path only.

Those two take nine tenths of a small compile, and they are not the system under test. This
tracer runs on real tensors, applies the compiler's own decomposition table, and gives up on
whatever needs real functionalization or symbolic shapes.
"""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._export.utils import _is_cia_op, _is_preservable_cia_op
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as signature
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from parityfuzz.targets.compiling.shortcuts import TooHardError

Table = Mapping[Any, Callable[..., Any]]

_is_alias_of = torch._C._is_alias_of  # type: ignore[attr-defined]


def export(model: torch.nn.Module, inputs: Sequence[torch.Tensor], **how: Any) -> ExportedProgram:
    if (
        how.get("dynamic_shapes") or "is_compiling" in model.forward.__code__.co_names
    ):  # it has a branch or a loop
        raise TooHardError
    kinds, names = signature.InputKind, model.forward.__code__.co_varnames[1:]
    leaves = [
        *((kinds.PARAMETER, f"p_{n}", n, t) for n, t in model.named_parameters()),
        *((kinds.BUFFER, f"b_{n}", n, t) for n, t in model.named_buffers()),
        *((kinds.USER_INPUT, n, None, t) for n, t in zip(names, inputs, strict=False)),
    ]
    return _Tracer(None).trace(leaves, lambda: model.forward(*inputs))


def run_decompositions(program: ExportedProgram, table: Table) -> ExportedProgram:
    inputs, values = iter(program.example_inputs[0]), {}
    leaves = []
    for spec in program.graph_signature.input_specs:
        values[spec.arg.name] = program.state_dict[spec.target] if spec.target else next(inputs)
        leaves.append((spec.kind, spec.arg.name, spec.target, values[spec.arg.name]))
    # A CustomDecompTable scans the op registry when it is read, for custom ops: graphs have none.
    tracer = _Tracer(getattr(table, "decomp_table", table))

    def interpret() -> Any:
        for node in program.graph.nodes:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda n: values[n.name])
            if node.op == "call_function":
                tracer.place = node.stack_trace
                values[node.name] = node.target(*args, **kwargs)
        return args[0]

    return tracer.trace(leaves, interpret)


class _Tracer(TorchDispatchMode):
    """Records ATen calls: as they are without a table, and else as the table decomposes them."""

    def __init__(self, table: Table | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.table, self.place = table, ""
        self.graph = torch.fx.Graph()
        self.fakes = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, export=True)
        self.nodes: dict[int, tuple[torch.Tensor, torch.fx.Node]] = {}
        self.leaves: list[torch.Tensor] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is being compiled, and the guard costs more than a call

    def trace(self, leaves: Sequence[Any], forward: Callable[[], Any]) -> ExportedProgram:
        specs = []
        for kind, name, target, tensor in leaves:
            node = self.graph.placeholder(name)
            node.target = node.name
            self._bind(tensor, node)
            self.leaves.append(tensor)
            persistent = True if kind is signature.InputKind.BUFFER else None
            argument = signature.TensorArgument(node.name)
            specs.append(signature.InputSpec(kind, argument, target, persistent))
        try:
            # Below autograd, a composite op reaches a mode whole.
            with torch._C._AutoDispatchBelowAutograd(), self:
                outputs = tuple(forward())
            results = self._as_nodes(outputs)
            self.graph.output(results).meta["val"] = tuple(n.meta["val"] for n in results)
            if self.table is not None:
                self.graph.eliminate_dead_code()
        except Exception as error:
            raise TooHardError from error
        kind = signature.OutputKind.USER_OUTPUT
        ends = [signature.OutputSpec(kind, signature.TensorArgument(n.name), None) for n in results]
        inputs = tuple(tensor for _, _, target, tensor in leaves if target is None)
        names = [spec.arg.name for spec in specs if spec.target is None]  # for `module()`
        trees = _pytree.tree_structure((inputs, {})), _pytree.tree_structure(outputs)
        return ExportedProgram(
            root=torch.nn.Module(),
            graph=self.graph,
            graph_signature=signature.ExportGraphSignature(specs, ends),
            state_dict={target: tensor for _, _, target, tensor in leaves if target is not None},
            range_constraints={},
            module_call_graph=[ModuleCallEntry("", ModuleCallSignature([], [], *trees, names))],
            example_inputs=(inputs, {}),
        )

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.table is None:
            self.place = _line_in_forward()
        if op._schema.is_mutable:
            return self._write(op, args, kwargs)
        if self.table is not None:
            with self:
                if op in self.table:
                    result = self.table[op](*args, **kwargs)
                elif _is_cia_op(op) and not _is_preservable_cia_op(op):
                    result = op.decompose(*args, **kwargs)
                else:
                    result = NotImplemented
            if result is not NotImplemented:
                return result
        if _depends_on_data(op, args):
            raise TooHardError
        result = op(*args, **kwargs)
        args, kwargs = self._as_nodes((args, kwargs))
        self._bind(result, self.graph.call_function(op, args, kwargs, name=op._opname))
        return result

    def _write(self, op: Any, args: Any, kwargs: Any) -> torch.Tensor:
        """An in-place op as its functional form. Reading another alias afterwards is too hard."""
        if not op._opname.endswith("_"):  # as a batch norm, which writes to its statistics
            raise TooHardError
        written: torch.Tensor = args[0]
        functional = getattr(torch.ops.aten, op._opname.removesuffix("_"))
        with self:
            result = getattr(functional, op._overloadname)(*args, **kwargs)
        if torch.Tag.inplace_view in op.tags or result.dtype != written.dtype:
            raise TooHardError
        if any(_is_alias_of(leaf, written) for leaf in self.leaves):
            raise TooHardError
        node = self.nodes[id(result)][1]
        for key, (tensor, _) in list(self.nodes.items()):
            if _is_alias_of(tensor, written):
                del self.nodes[key]
        self.nodes[id(written)] = written, node
        return written.copy_(result)

    def _as_nodes(self, arguments: Any) -> Any:
        return torch.fx.node.map_aggregate(
            arguments, lambda a: self.nodes[id(a)][1] if isinstance(a, torch.Tensor) else a
        )

    def _bind(self, value: Any, node: torch.fx.Node) -> Any:
        node.meta.update(stack_trace=self.place, nn_module_stack={})
        if isinstance(value, torch.Tensor):
            self.nodes[id(value)] = value, node
            meta = torch.empty_strided(
                value.shape, value.stride(), dtype=value.dtype, device="meta"
            )
            node.meta["val"] = FakeTensor(self.fakes, meta, value.device)
        elif value is None:
            node.meta["val"] = None
        else:
            items = [
                self.graph.call_function(operator.getitem, (node, i)) for i in range(len(value))
            ]
            node.meta["val"] = list(map(self._bind, value, items))
        return node.meta["val"]


def _depends_on_data(op: Any, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(i is not None and i.dtype in (torch.bool, torch.uint8) for i in args[1])
    return torch.Tag.dynamic_output_shape in op.tags or torch.Tag.data_dependent_output in op.tags


def _line_in_forward() -> str:
    """As torch.export words it, so that a refusal can point at its op."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "forward":
        frame = frame.f_back
    return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in forward\n'
