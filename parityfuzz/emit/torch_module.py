"""A graph as Python source, and as the `torch.nn.Module` that this source defines.

Targets and repro.py run the same text, so a reproducer cannot drift from its finding.
"""

import functools
import keyword
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import COND, Argument, Graph, Leaf, Node, Ref, TorchConstant
from parityfuzz.ops import aten

_ID = re.compile(r"[a-z][0-9]+", re.ASCII)


def to_module(graph: Graph) -> torch.nn.Module:
    """A module that `torch.export` accepts. Its forward takes the inputs and returns a tuple."""
    scope: dict[str, Any] = {"torch": torch, "aten": torch.ops.aten}
    # Safe to execute: ids, ops and argument names are checked, and all else goes through repr.
    exec("\n".join(forward_lines(graph)), scope)
    module: torch.nn.Module = type("Model", (torch.nn.Module,), {"forward": scope["forward"]})()
    for leaf in graph.consts:
        tensor = aten.laid_out(leaf.value.torch(), leaf.layout)
        if leaf.role == "parameter":
            module.register_parameter(const_name(leaf), torch.nn.Parameter(tensor, False))
        else:
            module.register_buffer(const_name(leaf), tensor)
    module.training = False
    return module


def const_name(leaf: Leaf) -> str:
    return leaf.name or leaf.id


def forward_lines(graph: Graph) -> Iterator[str]:
    """The source of `forward`. It needs the globals `torch` and `aten` (`torch.ops.aten`)."""
    yield f"def forward({', '.join(['self', *(_id(leaf.id) for leaf in graph.inputs)])}):"
    for leaf in graph.consts:
        name = const_name(leaf)
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        read = f"self.{name}" if plain and name[0] != "_" else f"getattr(self, {name!r})"
        yield f"    {_id(leaf.id)} = {read}"
    yield from _body(graph.nodes, graph.outputs)


def _body(nodes: Sequence[Node], outputs: Sequence[str]) -> Iterator[str]:
    for node in nodes:
        for line in _cond(node) if node.op == COND else [_assignment(node)]:
            yield f"    {line}"
    yield f"    return {_tuple(outputs)}"


def _cond(node: Node) -> Iterator[str]:
    names = [f"{arm}_{_id(node.results[0])}" for arm in ("then", "else")]
    for name, branch in zip(names, node.branches, strict=True):
        yield f"def {name}({', '.join(map(_id, branch.parameters))}):"
        yield from _body(branch.nodes, branch.outputs)
    pred, operands = literal(node.args["pred"]), literal(node.args["operands"])
    # Eager torch.cond compiles its branches, which takes seconds, so only tracers get it.
    yield "if torch.compiler.is_compiling():"
    yield f"    {_tuple(node.results)} = torch.cond({pred}, {', '.join(names)}, {operands})"
    yield "else:"
    yield f"    {_tuple(node.results)} = ({names[0]} if {pred} else {names[1]})(*{operands})"


def _assignment(node: Node) -> str:
    prefixes, single = _spelling(node.op)
    spelled = [prefix + literal(node.args[n]) for n, prefix in prefixes.items() if n in node.args]
    if len(spelled) < len(node.args):
        raise BadInputError(f"{node.op} has no argument {min(node.args.keys() - prefixes)!r}")
    results = _id(node.results[0]) if single else _tuple(node.results)
    namespace = aten.namespace_of(node.name)
    home = "aten" if namespace == "aten" else f"torch.ops.{namespace}"
    return f"{results} = {home}.{node.op}({', '.join(spelled)})"


@functools.cache
def _spelling(op: str) -> tuple[dict[str, str], bool]:
    """What stands before each argument, and whether `op` returns one bare tensor."""
    schema = aten.resolve(op)._schema
    prefixes = {
        parameter.name: f"{parameter.name}="
        * (parameter.kwarg_only or parameter.has_default_value())
        for parameter in schema.arguments
    }
    return prefixes, len(schema.returns) == 1 and str(schema.returns[0].type) == "Tensor"


def literal(argument: Argument) -> str:
    if isinstance(argument, Ref):
        return _id(argument.id)
    if isinstance(argument, TorchConstant):
        return str(aten.torch_constant(argument.name))
    if isinstance(argument, tuple):
        return f"[{', '.join(map(literal, argument))}]"
    if isinstance(argument, float) and not math.isfinite(argument):
        return f"float('{argument}')"
    return repr(argument)


def _tuple(ids: Sequence[str]) -> str:
    return f"({', '.join(map(_id, ids))}{',' * (len(ids) == 1)})"


@functools.lru_cache(1024)
def _id(name: str) -> str:
    if not _ID.fullmatch(name):
        raise BadInputError(f"{name!r} is not a value id: use a letter and digits, such as 'v3'")
    return name
