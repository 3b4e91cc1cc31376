"""From a graph's nodes to lines of source."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import COND, CONTROL, Graph, Node, Ref
from parityfuzz.emit.jax import arithmetic, layer_library, layers, library, movement, windows
from parityfuzz.emit.jax.call import Call, InexpressibleError, Style, array_source, dtype_source
from parityfuzz.emit.jax.writes import part_of
from parityfuzz.emit.quoting import global_names, quoted_with_callees
from parityfuzz.emit.torch_module import literal
from parityfuzz.ops import aten, loops

_IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
_COMPUTED = arithmetic.RULES | layers.RULES | windows.RULES
RULES = _COMPUTED | arithmetic.TESTS | movement.RULES
_PACKING = "import base64\nimport zlib\n\n"
_UPDATES = {"add_": "add", "sub_": "subtract", "mul_": "multiply"}  # the methods of `.at[]`
_RESHAPES_IN_PLACE = ("t_", "transpose_", "squeeze_", "unsqueeze_")


@dataclass(frozen=True)
class Translation:
    """`model(*inputs)` returns a tuple. It leaves its inputs as they are, in-place ops or not."""

    graph: Graph
    body: str  # `model` and the functions that it calls
    needs_x64: bool
    wide: bool
    largest: int  # the elements of its largest input or result

    def source(self, more: str = "") -> str:
        """A script that defines `model`, and then has `more`."""
        rows = [f"    {leaf.id!r}: {array_source(leaf.value)},\n" for leaf in self.graph.consts]
        consts = f"CONSTS = {{\n{''.join(rows)}}}\n" * bool(rows)
        x64 = f'jax.config.update("jax_enable_x64", {self.needs_x64})\n'
        text = f"{_IMPORTS}\n{x64}{consts}\n\n{self.body}\n\n{more}"
        return _PACKING * ("zlib." in text) + text

    @contextlib.contextmanager
    def function(self) -> Iterator[Callable[..., Any]]:
        """`model`, with JAX's 64-bit types switched on for as long as it is in use, if need be."""
        with self.names() as names:
            yield names["model"]

    @contextlib.contextmanager
    def names(self, more: str = "") -> Iterator[dict[str, Any]]:
        """Likewise, all that `source(more)` defines."""
        scope: dict[str, Any] = {"CONSTS": {c.id: c.value.numpy() for c in self.graph.consts}}
        with jax.enable_x64(self.needs_x64):
            # Safe to execute: rules are ours, ids are checked, and all else goes through repr.
            exec(_PACKING + _IMPORTS + self.body + more, scope)
            yield scope

    def inputs(self, index: int) -> tuple[Any, ...]:
        """NumPy arrays for the inputs of one round."""
        arrays = (leaf.in_round(index).numpy() for leaf in self.graph.inputs)
        widened = ("float16", "bfloat16", "float32") if self.wide else ()
        return tuple(x.astype("float64") if x.dtype.name in widened else x for x in arrays)


def translate(graph: Graph, *, wide: bool = False, in_lax: bool = False) -> Translation:
    """The options are those of `Style`. Raises InexpressibleError."""
    writer = _Writer(Style(wide, in_lax, has_gradients=bool(graph.learnt)))
    values = {leaf.id: aten.laid_out(leaf.value.torch(), leaf.layout) for leaf in graph.leaves}
    lines = [f"def model({_ids([leaf.id for leaf in graph.inputs]).rstrip(',')}):"]
    for leaf in graph.consts:
        dtype = dtype_source(values[leaf.id].dtype, wide)
        lines.append(f"    {_id(leaf.id)} = jnp.asarray(CONSTS[{leaf.id!r}], {dtype})")
    model = "\n".join([*lines, *writer.body(graph.nodes, graph.outputs, values)])
    helpers = quoted_with_callees(global_names(ast.parse(model)), (library, layer_library))
    needs_x64 = any(dtype.endswith("64") for dtype in writer.dtypes)
    consts = {leaf.id for leaf in graph.consts}
    largest = max((x.numel() for name, x in values.items() if name not in consts), default=0)
    return Translation(graph, "\n\n\n".join([model, *helpers]) + "\n", needs_x64, wide, largest)


class _Writer:
    def __init__(self, style: Style) -> None:
        self.style = style
        self.dtypes: set[str] = set()

    def body(
        self, nodes: Sequence[Node], outputs: Sequence[str], values: aten.Values
    ) -> Iterator[str]:
        lines: list[str] = []
        earlier: dict[str, Call] = {}
        for position, node in enumerate(nodes):
            if node.op == COND:
                lines += self._cond(node, values)
            elif node.branches:
                lines += self._loop(node, values)
            elif _writes(node):
                read_later = {name for later in nodes[position + 1 :] for name in later.operands()}
                lines += self._in_place(node, values, read_later.union(outputs))
                earlier.clear()  # their operands may have changed
            else:
                call = self._call(node, values, earlier)
                lines += self._assignment(call)
                if self.style.in_lax:
                    earlier[node.results[0]] = call
        self.dtypes.update(map(self._dtype, values.values()))
        lines.append(f"return ({_ids(outputs)})")
        yield from (f"    {line}" for line in _without_unread(lines))

    def _dtype(self, tensor: torch.Tensor) -> str:
        return dtype_source(tensor.dtype, self.style.wide)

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
        """A new value for the owner of the storage, and for each view that is read later."""
        name, _, overload = node.op.partition(".")
        pure = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        if not name.endswith("_") or overload not in dir(getattr(torch.ops.aten, pure, None)):
            raise InexpressibleError(f"the JAX reference has no {node.op}", node.name)
        call = self._call(replace(node, op=f"{pure}.{overload}"), values, {})
        lines, result = list(self._assignment(call)), node.results[0]
        written = aten.run_nodes([node], values)[result]
        if written.shape != call.results[0].shape or name in _RESHAPES_IN_PLACE:
            raise InexpressibleError("the JAX reference changes no shape in place", node.name)
        yield from lines
        if written.dtype != call.results[0].dtype:
            yield f"{result} = {result}.astype({self._dtype(written)})"
        if not written.numel():
            return
        memory = written.untyped_storage().data_ptr()
        base, *views = (k for k, x in values.items() if x.untyped_storage().data_ptr() == memory)
        part = part_of(_id(base), values[base], written)
        is_update = name in _UPDATES and part.is_subscript and call.raw("alpha") in (None, 1)
        if is_update and call.computes_in == written.dtype != torch.bool:
            yield f"{base} = {part.updated(_UPDATES[name], call['other'])}"
        else:
            yield f"{base} = {part.updated('set', result)}"
            views.remove(result)
        for view in views:
            if view in live and values[view].numel():
                yield f"{_id(view)} = {part_of(base, values[base], values[view]).read()}"

    def _call(self, node: Node, values: aten.Values, earlier: dict[str, Call]) -> Call:
        if node.op not in RULES and node.name not in RULES:
            raise InexpressibleError(f"the JAX reference has no {node.name}", node.name)
        try:
            results = aten.run_node(node, values)
        except (RuntimeError, IndexError) as error:  # in a branch that this round does not take
            raise InexpressibleError(f"torch rejects {node.name} here", node.name) from error
        values.update(zip(node.results, results, strict=True))
        call = Call(node, values, results, self.style, results[0].dtype, earlier)
        call.computes_in = _computes_in(call)
        return call

    def _assignment(self, call: Call) -> Iterator[str]:
        node, results = call.node, call.results
        rule = RULES.get(node.op) or RULES[node.name]
        source = (rule if isinstance(rule, str) else rule(call)).format_map(call)
        self.dtypes.add(call["dtype"])
        dtype = self._dtype(results[0])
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
        if first is None:  # isin, which casts nothing
            return dtype
        return first.dtype if other is None else torch.result_type(first, other)
    if call.node.name in _COMPUTED and dtype in (torch.float16, torch.bfloat16):
        is_bare = call.node.args.keys() - call.tensors <= {"dim", "keepdim"}
        is_native = call.node.name in arithmetic.IN_HALVES and is_bare
        if not (is_native and all(call.raw(name).dtype == dtype for name in call.tensors)):
            return torch.float32
    return dtype


def _without_unread(lines: list[str]) -> list[str]:
    """Without the assignments that a later op took in, or that no later line reads."""
    kept, read = [], set[str]()
    for line in reversed(lines):
        name, is_assignment, source = line.partition(" = ")
        if is_assignment and name.isidentifier():
            if name not in read:
                continue
            read.remove(name)
        read.update(re.findall(r"\w+", source or line))
        kept.append(line)
    return kept[::-1]


def _block_names(node: Node) -> list[str]:
    return [f"{role}_{_id(node.results[0])}" for role in CONTROL[node.op]]


def _writes(node: Node) -> bool:
    return not node.branches and bool(aten.resolve(node.op)._schema.is_mutable)


def _id(name: str) -> str:
    return literal(Ref(name))


def _ids(names: Sequence[str]) -> str:
    return ", ".join(map(_id, names)) + "," * (len(names) == 1)
