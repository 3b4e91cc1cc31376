"""Shortcuts through torch.export, which every compiler but Inductor starts with."""

import importlib
from typing import Any

import torch

from parityfuzz.targets.compiling.shortcuts import Shortcut, cached


def _tracer() -> Any:
    """Imported late, since it is built on private names."""
    return importlib.import_module("parityfuzz.targets.compiling.quick_trace")


def _gist(program: torch.export.ExportedProgram) -> object:
    """Its ports, and each call with its arguments and results, whatever the nodes' names."""

    def typed(node: torch.fx.Node) -> Any:
        value = node.meta.get("val")
        values = value if isinstance(value, (list, tuple)) else [value]
        return [(x.dtype, x.shape) if isinstance(x, torch.Tensor) else x for x in values]

    specs = (*program.graph_signature.input_specs, *program.graph_signature.output_specs)
    return [(spec.kind, spec.target) for spec in specs], [
        (node.target, torch.fx.map_arg((node.args, node.kwargs), typed), typed(node))
        for node in program.graph.nodes
        if node.op == "call_function" and "assert" not in node.name
    ]


_SCAN = "_collect_all_valid_cia_ops"  # of the whole op registry, several times for each graph

ONE_SCAN = Shortcut(
    "one scan of the op registry",
    {
        f"torch.export.exported_program:{_SCAN}": cached,
        f"torch.export.decomp_utils:{_SCAN}": cached,
    },
    only_caches=True,
)
QUICK_TRACING = Shortcut(
    "quick tracing",
    {
        "torch.export:export": lambda _: _tracer().export,
        "torch.export:ExportedProgram.run_decompositions": lambda _: _tracer().run_decompositions,
    },
    gist=_gist,
    uses=("parityfuzz.targets.compiling.quick_trace:export",),
    bypasses=True,
)
EXPORT = (ONE_SCAN, QUICK_TRACING)
