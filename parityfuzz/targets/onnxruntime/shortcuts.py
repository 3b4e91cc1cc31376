"""Shortcuts through the ONNX exporter: each skips work whose result is known."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.targets.compiling.shortcuts import Shortcut, cached

_signatures: dict[tuple[str, str, int], Any] = {}


def _decompose(program: torch.export.ExportedProgram, registry: Any) -> Any:
    return program.run_decompositions(_table(registry))


@functools.lru_cache(4)  # one for each opset
def _table(registry: Any) -> dict[Any, Any]:
    from torch.onnx._internal.exporter import _decomp

    implemented = set(_decomp.get_onnx_implemented_overloads(registry))
    return _decomp.create_onnx_friendly_decomposition_table(implemented)


def _promote(interpreter: Any, node: torch.fx.Node) -> Any:
    """The pass runs every node again on fake tensors, only to get what the node records."""
    from torch.onnx._internal.fx.passes.type_promotion import get_type_promotion_rule

    if rule := get_type_promotion_rule(node, interpreter.type_promotion_table):
        with interpreter._set_current_node(node):
            interpreter._maybe_promote_node(node, rule)
    if node.op == "call_function" and "val" in node.meta:
        return node.meta["val"]
    return torch.fx.Interpreter.run_node(interpreter, node)


def _parsing_once(parse: Any) -> Any:
    def signature(schema: Any) -> Any:
        key = schema.domain, schema.name, schema.since_version
        if key not in _signatures:
            _signatures[key] = parse(schema)
        return _signatures[key]

    return staticmethod(signature)


def _rewriting_by_last_op(try_rewrite: Any) -> Callable[..., Any]:
    """Every rule is tried on every node, but its pattern ends in one op."""

    def rewrite(rule: Any, model: Any, graph: Any, node: Any, **options: Any) -> Any:
        last = rule._target_pattern.output_nodes[0].op_identifier()
        if last and last[1] != node.op_type:
            return None
        return try_rewrite(rule, model, graph, node, **options)

    return rewrite


_EXPORTER, _PROMOTION = (
    "torch.onnx._internal.exporter",
    "torch.onnx._internal.fx.passes.type_promotion",
)
_REGISTRY = f"{_EXPORTER}._registration:ONNXRegistry.from_torchlib"
_DECOMPOSE = f"{_EXPORTER}._fx_passes:decompose_with_registry"
_PROMOTE = f"{_PROMOTION}:_TypePromotionInterpreter.run_node"
_REWRITE = "onnxscript.rewriter:RewriteRule.try_rewrite"

ONE_REGISTRY = Shortcut("one ONNX registry", {_REGISTRY: lambda build: staticmethod(cached(build))})
ONNX_EXPORT = (
    ONE_REGISTRY,
    Shortcut(
        "one decomposition table",
        {_DECOMPOSE: lambda _: _decompose},
        imitates=(_DECOMPOSE,),
        uses=(
            f"{_EXPORTER}._decomp:get_onnx_implemented_overloads",
            f"{_EXPORTER}._decomp:create_onnx_friendly_decomposition_table",
        ),
    ),
    Shortcut(
        "type promotion without a run",
        {_PROMOTE: lambda _: _promote},
        imitates=(_PROMOTE,),
        uses=(f"{_PROMOTION}:get_type_promotion_rule",),
    ),
    Shortcut(
        "one parse of a schema", {"onnx_ir.schemas:OpSignature.from_op_schema": _parsing_once}
    ),
    Shortcut(
        "rules by their last op",
        {_REWRITE: _rewriting_by_last_op},
        imitates=(_REWRITE, "onnxscript.rewriter._matcher"),
    ),
)
