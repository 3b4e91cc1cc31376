"""From a graph's nodes to lines of source."""

import ast
import base64
import contextlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import COND, CONTROL, Graph, Node, Ref
from parityfuzz.emit.jax import arithmetic, layer_library, layers, library, movement
from parityfuzz.emit.jax.call import Call, InexpressibleError, dtype_source
from parityfuzz.emit.quoting import global_names, quoted_with_callees
from parityfuzz.emit.torch_module import literal
from parityfuzz.ops import aten, loops

_IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
_COMPUTED = arithmetic.RULES | layers.RULES
RULES = _COMPUTED | arithmetic.TESTS | movement.RULES
_LONGEST_LITERAL = 256  # elements


@dataclass(frozen=True)
class Translation:
    """`model(*inputs)` returns a tuple. It leaves its inputs as they are, in-place ops or not."""

    graph: Graph
    body: str  # `model` and the functions that it calls
    needs_x64: bool
    wide: bool

    def source(self) -> str:
        """A script that defines `model`."""
        rows = [f"    {leaf.id!r}: {array_source(leaf.value)},\n" for leaf in self.graph.consts]
        consts = f"CONSTS = {{\n{''.join(rows)}}}\n" * bool(rows)
        packing = "import base64\nimport zlib\n\n" * ("zlib." in consts)
        x64 = f'jax.config.update("jax_enable_x64", {self.needs_x64})\n'
        return f"{packing}{_IMPORTS}\n{x64}{consts}\n\n{self.body}"

    @contextlib.contextmanager
    def function(self) -> Iterator[Callable[..., Any]]:
        """`model`, with JAX's 64-bit types switched on for as long as it is in use, if need be."""
        scope: dict[str, Any] = {"CONSTS": {c.id: c.value.numpy() for c in self.graph.consts}}
        # Safe to execute: rules are ours, ids are checked, and all else goes through repr.
        exec(_IMPORTS + self.body, scope)
        with jax.enable_x64(self.needs_x64):
            yield scope["model"]

    def inputs(self, index: int) -> tuple[Any, ...]:
        """NumPy arrays for the inputs of one round."""
        arrays = (leaf.in_round(index).numpy() for leaf in self.graph.inputs)
        widened = ("float16", "bfloat16", "float32") if self.wide else ()
        return tuple(x.astype("float64") if x.dtype.name in widened else x for x in arrays)


def translate(graph: Graph, *, wide: bool = False) -> Translation:
    """With `wide`, every float is a float64. Raises InexpressibleError."""
    writer = _Writer(wide)
    values = {leaf.id: aten.laid_out(leaf.value.torch(), leaf.layout) for leaf in graph.leaves}
    lines = [f"def model({_ids([leaf.id for leaf in graph.inputs]).rstrip(',')}):"]
    for leaf in graph.consts:
        dtype = dtype_source(values[leaf.id].dtype, wide)
        lines.append(f"    {_id(leaf.id)} = jnp.asarray(CONSTS[{leaf.id!r}], {dtype})")
    model = "\n".join([*lines, *writer.body(graph.nodes, graph.outputs, values)])
    helpers = quoted_with_callees(global_names(ast.parse(model)), (library, layer_library))
    needs_x64 = any(dtype.endswith("64") for dtype in writer.dtypes)
    return Translation(graph, "\n\n\n".join([model, *helpers]) + "\n", needs_x64, wide)


class _Writer:
    def __init__(self, wide: bool) -> None:
        self.wide = wide
        self.dtypes: set[str] = set()

    def body(
        self, nodes: Sequence[Node], outputs: Sequence[str], values: aten.Values
    ) -> Iterator[str]:
        for position, node in enumerate(nodes):
            if node.op == COND:
                lines = list(self._cond(node, values))
            elif node.branches:
                lines = list(self._loop(node, values))
            elif _writes(node):
                read_later = {name for later in nodes[position + 1 :] for name in later.operands()}
                lines = list(self._in_place(node, values, read_later.union(outputs)))
            else:
                lines = list(self._assignment(node, values))
            yield from (f"    {line}" for line in lines)
        self.dtypes.update(dtype_source(tensor.dtype, self.wide) for tensor in values.values())
        yield f"    return ({_ids(outputs)})"

    def _cond(self, node: Node, values: aten.Values) -> Iterator[str]:
        operands = aten.from_argument(node.args["operands"], values)
        names = _block_names(node)
        yield from self._blocks(node, operands)
        aten.run_nodes([node], values)
        pred = f"jnp.squeeze(jnp.asarray({literal(node.args['pred'])}, bool))"
        arguments = f"{', '.join(names)}, *{literal(node.args['operands'])}"
        yield f"{_ids(node.results)} = lax.cond({pred}, {arguments})"

    def _loop(self, node: Node, values: aten.Values) -> Iterator[str]:
        starts, stacks, others = loops.parts(node, [values[name] for name in node.operands()])
        yield from self._blocks(node, [*starts, *(stack[0] for stack in stacks), *others])
        aten.run_nodes([node], values)
        carried, scanned, fixed = loops.parts(node, list(node.operands()))
        given = ", ".join(["*state", *["*rows"] * bool(scanned), *map(_id, fixed)])
        *test, step = (f"{name}({given})" for name in _block_names(node))
        if test:
            functions = f"lambda state: {test[0]}[0], lambda state: {step}"
            yield f"{_ids(node.results)} = lax.while_loop({functions}, ({_ids(carried)}))"
            return
        yield "def step(state, rows):"
        yield f"    results = {step}"
        yield f"    return results[:{len(carried)}], results[{len(carried)}:]"
        yield f"state, stacks = lax.scan(step, ({_ids(carried)}), ({_ids(scanned)}))"
        yield f"{_ids(node.results)} = (*state, *stacks)"

    def _blocks(self, node: Node, operands: Sequence[torch.Tensor]) -> Iterator[str]:
        for name, branch in zip(_block_names(node), node.branches, strict=True):
            if any(map(_writes, branch.nodes)):
                reason = "the JAX reference has no in-place op in a branch"
                raise InexpressibleError(reason, node.op)
            inner = dict(zip(branch.parameters, operands, strict=True))
            yield f"def {name}({_ids(branch.parameters).rstrip(',')}):"
            yield from self.body(branch.nodes, branch.outputs, inner)

    def _in_place(self, node: Node, values: aten.Values, live: set[str]) -> Iterator[str]:
        """The op's pure form, and then a new value for each alias that is read later."""
        name, _, overload = node.op.partition(".")
        pure = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        if not name.endswith("_") or overload not in dir(getattr(torch.ops.aten, pure, None)):
            raise InexpressibleError(f"the JAX reference has no {node.op}", node.name)
        yield from self._assignment(replace(node, op=f"{pure}.{overload}"), values)
        result, computed = node.results[0], values[node.results[0]]
        written = aten.run_nodes([node], values)[result]
        if written.shape != computed.shape or name in (
            "t_",
            "transpose_",
            "squeeze_",
            "unsqueeze_",
        ):
            raise InexpressibleError("the JAX reference changes no shape in place", node.name)
        if written.dtype != computed.dtype:
            yield f"{result} = {result}.astype({dtype_source(written.dtype, self.wide)})"
        for other in sorted(live & values.keys() - {result}):
            alias = values[other]
            shared = alias.untyped_storage().data_ptr() == written.untyped_storage().data_ptr()
            if not (shared and alias.numel() and written.numel()):
                continue
            if (_place(alias), alias.shape) == (_place(written), written.shape):
                yield f"{_id(other)} = {result}"
            else:
                old, new = f"{_id(other)}, {_place(alias)}", f"{result}, {_place(written)}"
                yield f"{other} = overlay({old}, {new})"

    def _assignment(self, node: Node, values: aten.Values) -> Iterator[str]:
        rule = RULES.get(node.op) or RULES.get(node.name)
        if rule is None:
            raise InexpressibleError(f"the JAX reference has no {node.name}", node.name)
        try:
            results = aten.run_node(node, values)
        except (RuntimeError, IndexError) as error:  # in a branch that this round does not take
            raise InexpressibleError(f"torch rejects {node.name} here", node.name) from error
        call = Call(node, values, results, self.wide, results[0].dtype)
        call.computes_in = _computes_in(call)
        source = (rule if isinstance(rule, str) else rule(call)).format_map(call)
        values.update(zip(node.results, results, strict=True))
        self.dtypes.add(call["dtype"])
        dtype = dtype_source(results[0].dtype, self.wide)
        # Halves round once, after the op. jax.numpy widens some results on integers.
        rounds = node.name in _COMPUTED and (
            dtype != call["dtype"] or not results[0].is_floating_point()
        )
        schema = aten.resolve(node.op)._schema
        if len(schema.returns) == 1 and str(schema.returns[0].type) == "Tensor":
            yield f"{_id(node.results[0])} = {f'({source}).astype({dtype})' if rounds else source}"
            return
        yield f"{_ids(node.results)} = {source}"
        for name, result in zip(node.results, results, strict=True):
            if rounds and result.dtype == results[0].dtype:
                yield f"{name} = {name}.astype({dtype})"


def _computes_in(call: Call) -> torch.dtype:
    dtype = call.results[0].dtype
    if call.node.name in arithmetic.TESTS:
        first, other = call.raw("self"), call.raw("other")
        return first.dtype if other is None else torch.result_type(first, other)
    if call.node.name in _COMPUTED and dtype in (torch.float16, torch.bfloat16):
        return torch.float32
    return dtype


def _block_names(node: Node) -> list[str]:
    return [f"{role}_{_id(node.results[0])}" for role in CONTROL[node.op]]


def _writes(node: Node) -> bool:
    return not node.branches and bool(aten.resolve(node.op)._schema.is_mutable)


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tensor.stride()


def _id(name: str) -> str:
    return literal(Ref(name))


def _ids(names: Sequence[str]) -> str:
    return ", ".join(map(_id, names)) + "," * (len(names) == 1)


def array_source(array: Array) -> str:
    dtype = dtype_source(getattr(torch, array.dtype), wide=False)
    if array.size > _LONGEST_LITERAL:
        packed = base64.b64encode(zlib.compress(array.data)).decode()
        flat = f"np.frombuffer(zlib.decompress(base64.b64decode({packed!r})), {dtype})"
    else:
        flat = f"np.array({literal(tuple(array.torch().flatten().tolist()))}, {dtype})"
    return f"{flat}.reshape({array.shape})"
