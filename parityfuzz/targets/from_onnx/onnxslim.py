"""The OnnxSlim optimizer."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from unittest import mock

import onnx
import onnxslim
from onnxslim.core import optimization
from onnxslim.core.pattern.registry import get_fusion_patterns

from parityfuzz.cases.base import replace
from parityfuzz.targets.base import stage
from parityfuzz.targets.from_onnx.base import Step, reading_files
from parityfuzz.targets.from_onnx.optimizer import OPTIMIZER_TRAITS, OnnxOptimizer
from parityfuzz.targets.listings import onnx_lines
from parityfuzz.targets.passes import Optimizer, being_listed, fired, step

# By its own names, each with the function that applies it to a graph.
_PASSES = {
    "constant_folding": (optimization.Graph, "fold_constants"),
    "dead_node_elimination": (optimization, "dead_node_elimination"),
    "subexpression_elimination": (optimization, "subexpression_elimination"),
    "weight_tying": (optimization, "tie_weights"),
}


def slimmed(proto: onnx.ModelProto | str) -> onnx.ModelProto:
    stage("optimize")
    return onnxslim.slim(proto)


class OnnxSlim(OnnxOptimizer):
    traits = replace(reading_files(OPTIMIZER_TRAITS), instrument=("onnxslim",))
    projects = ("onnxslim", "onnxslim")

    def optimizer(self) -> Step:
        return slimmed

    def optimizers(self) -> list[Optimizer]:
        folding, *later = _PASSES
        return [Optimizer("onnxslim", [folding, *get_fusion_patterns(), *later], _watching)]


@contextlib.contextmanager
def _watching(off: Collection[str]) -> Iterator[None]:
    slim = functools.partial(onnxslim.slim, skip_optimizations=off, skip_fusion_patterns=off)
    patches: list[tuple[Any, str, Any]] = [(onnxslim, "slim", slim)]
    for name, (owner, function) in _PASSES.items():
        patches.append((owner, function, _watched_pass(name, getattr(owner, function))))
    # The patterns fire inside this one.
    patches.append((optimization, "graph_fusion", _watched_pass("", optimization.graph_fusion)))
    for name, matchers in get_fusion_patterns().items():
        patches += [(one, "rewrite", _watched_pattern(name, one)) for one in matchers]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield


def _watched_pass(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    def watched(graph: Any, *args: Any, **kwargs: Any) -> Any:
        with step(lambda: _lines(graph)):
            before, result = _wiring(graph.nodes), apply(graph, *args, **kwargs)
            if name and _wiring(graph.nodes) != before:
                fired(name)
        return result

    return watched


def _wiring(nodes: Iterable[Any]) -> list[Any]:
    """A node's users include the graph's outputs, which are no nodes."""
    own = (n for n in nodes if isinstance(n, optimization.gs.Node) and n.op != "Constant")
    return [[x.name for x in (*node.inputs, *node.outputs)] for node in own]


def _lines(graph: Any) -> Iterator[str]:
    return onnx_lines(optimization.gs.export_onnx(graph, do_type_check=False))


def _watched_pattern(name: str, matcher: Any) -> Callable[..., Any]:
    """Some patterns return no replacement, and edit the nodes that they have matched."""
    rewrite = matcher.rewrite

    def watched(**kwargs: Any) -> Any:
        matched = [one for one in vars(matcher).values() if isinstance(one, optimization.gs.Node)]
        around = [*matched, *(user for node in matched for user in node.users)]
        before, replacements = _wiring(around), rewrite(**kwargs)
        if replacements or _wiring(around) != before or being_listed():
            fired(name)
        return replacements

    return watched
