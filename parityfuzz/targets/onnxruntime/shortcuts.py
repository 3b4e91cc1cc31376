"""Shortcuts through the ONNX exporter: each skips work whose result is known."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from onnx_ir.schemas import OpSignature
from onnxscript.rewriter import RewriteRule
from torch.onnx._internal.exporter import _decomp, _fx_passes
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.onnx._internal.fx.passes import type_promotion

_registry = functools.cache(ONNXRegistry.from_torchlib)
_parse_schema = OpSignature.from_op_schema
_signatures: dict[tuple[str, str, int], Any] = {}
_try_rewrite = RewriteRule.try_rewrite


@contextlib.contextmanager
def quick_onnx_export() -> Iterator[None]:
    with (
        mock.patch.object(ONNXRegistry, "from_torchlib", staticmethod(_registry)),
        mock.patch.object(_fx_passes, "decompose_with_registry", _decompose),
        mock.patch.object(type_promotion._TypePromotionInterpreter, "run_node", _promote),
        mock.patch.object(OpSignature, "from_op_schema", staticmethod(_signature)),
        mock.patch.object(RewriteRule, "try_rewrite", _rewrite),
    ):
        yield


def _decompose(program: torch.export.ExportedProgram, registry: ONNXRegistry) -> Any:
    return program.run_decompositions(_table(registry))


@functools.cache
def _table(registry: ONNXRegistry) -> dict[Any, Any]:
    implemented = set(_decomp.get_onnx_implemented_overloads(registry))
    return _decomp.create_onnx_friendly_decomposition_table(implemented)


def _promote(interpreter: Any, node: torch.fx.Node) -> Any:
    """The pass runs every node again on fake tensors, only to get what the node records."""
    if rule := type_promotion.get_type_promotion_rule(node, interpreter.type_promotion_table):
        with interpreter._set_current_node(node):
            interpreter._maybe_promote_node(node, rule)
    if node.op == "call_function" and "val" in node.meta:
        return node.meta["val"]
    return torch.fx.Interpreter.run_node(interpreter, node)


def _signature(schema: Any) -> Any:
    key = schema.domain, schema.name, schema.since_version
    if key not in _signatures:
        _signatures[key] = _parse_schema(schema)
    return _signatures[key]


def _rewrite(rule: Any, model: Any, graph: Any, node: Any, **options: Any) -> Any:
    """Every rule is tried on every node, but its pattern ends in one op."""
    last = rule._target_pattern.output_nodes[0].op_identifier()
    if last and last[1] != node.op_type:
        return None
    return _try_rewrite(rule, model, graph, node, **options)
